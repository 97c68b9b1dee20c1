"""Seeded random weights in the shapes of well-known models, for timing where their own weights are not at hand.

A step's time depends on the shapes alone. The tokenizer is GPT-2's, filled up to the model's number of tokens.
"""

import json
import shutil
from pathlib import Path

from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.errors import quiet
from gpt2_play.engine.storage import cache_folder

END_OF_TEXT = 50256
SHAPES = {
    "random-qwen3-0.6b": {
        "model_type": "qwen3",
        "vocab_size": 151_936,
        "max_position_embeddings": 40_960,
        "num_hidden_layers": 28,
        "hidden_size": 1024,
        "intermediate_size": 3072,
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "rope_theta": 1_000_000.0,
    },
    "random-gemma-3-270m": {
        "model_type": "gemma3_text",
        "vocab_size": 262_144,
        "max_position_embeddings": 32_768,
        "num_hidden_layers": 18,
        "hidden_size": 640,
        "intermediate_size": 2048,
        "num_attention_heads": 4,
        "num_key_value_heads": 1,
        "head_dim": 256,
        "sliding_window": 512,
    },
    "random-llama-3.2-1b": {
        "model_type": "llama",
        "vocab_size": 128_256,
        "max_position_embeddings": 131_072,
        "num_hidden_layers": 16,
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "rms_norm_eps": 1e-5,
        "rope_theta": 500_000.0,
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 32.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 8192,
        },
    },
}


def _write_weights(shape: dict, folder: Path) -> None:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(**shape, tie_word_embeddings=True, bos_token_id=END_OF_TEXT, eos_token_id=END_OF_TEXT)
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.to_empty(device="cpu").tie_weights()
    torch.manual_seed(0)
    stored_less = float(config.model_type == "gemma3_text")  # Gemma adds 1 to each gain
    for name, weight in model.named_parameters():
        if weight.ndim == 2:
            weight.data.normal_(0, weight.shape[1] ** -0.5)
        elif name == "model.norm.weight":  # gains of both signs, or the tied head would only repeat the last token
            weight.data.normal_(-stored_less, 3)
        else:
            weight.data.normal_(1 - stored_less, 0.2)
    model.save_pretrained(folder)


def _write_tokenizer(size: int, folder: Path) -> None:
    description = json.loads((hub.locate("gpt2", quiet) / "tokenizer.json").read_text("utf-8"))
    vocabulary = description["model"]["vocab"]
    vocabulary |= {f"Ġfiller{token}": token for token in range(len(vocabulary), size)}
    (folder / "tokenizer.json").write_text(json.dumps(description), "utf-8")
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "GPT2Tokenizer"}), "utf-8")


def resolved(model: str) -> str:
    """The folder of a random model, which is written the first time. Any other name stays as it is."""
    if model not in SHAPES:
        return model
    folder = cache_folder() / "random" / model
    if not folder.exists():
        partial = folder.with_name(f"{model}.part")
        shutil.rmtree(partial, ignore_errors=True)
        _write_weights(SHAPES[model], partial)
        _write_tokenizer(SHAPES[model]["vocab_size"], partial)
        partial.rename(folder)
    return str(folder)
