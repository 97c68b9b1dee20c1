"""Small random models of each family, as transformers writes them."""

import zlib

import numpy as np
import torch
import transformers

SHAPE = {"vocab_size": 257, "max_position_embeddings": 400, "hidden_size": 48, "bos_token_id": 256, "eos_token_id": 256}
LAYERS = {"intermediate_size": 100, "num_hidden_layers": 3, "num_attention_heads": 4}
GROUPED = LAYERS | {"num_key_value_heads": 2}
SHAPES = {
    "llama": GROUPED,
    "qwen2": GROUPED,
    "qwen3": GROUPED | {"head_dim": 40},
    "gemma3_text": GROUPED
    | {"head_dim": 32, "query_pre_attn_scalar": 20, "sliding_window": 70, "sliding_window_pattern": 2},
    "gpt_neox": LAYERS | {"num_attention_heads": 3},
    "gpt_neo": {"num_layers": 4, "num_heads": 4, "attention_types": [[["global", "local"], 2]], "window_size": 21},
}


def random_model(family, **changes):
    """Its norms, biases and matrices are all far from where transformers starts them, so that a wrong one shows."""
    config = transformers.AutoConfig.for_model(family, **SHAPE | SHAPES[family] | changes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, weight in model.named_parameters():
        centre, spread = 0.0, 2.5 / config.hidden_size**0.5 if weight.ndim == 2 else 0.35
        if weight.ndim == 1 and name.endswith("weight") and family != "gemma3_text":  # Gemma adds the 1 itself
            centre = 1.0
        if family == "gpt_neo" and "q_proj" in name:  # it does not scale its scores
            spread /= (config.hidden_size / config.num_heads) ** 0.5
        # Unlike torch's, these numbers are the same on every machine.
        noise = np.random.default_rng(zlib.crc32(name.encode())).random(weight.shape)
        weight.data = torch.tensor(centre + spread * (2 * noise - 1), dtype=torch.float32)
    return model.eval()
