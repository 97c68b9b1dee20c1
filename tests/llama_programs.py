"""Writing GGUF files as llama.cpp's converter lays them out, and asking llama.cpp's own programs about them."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import gguf
import numpy as np
import pytest
from tokenizers.pre_tokenizers import ByteLevel

ARCHITECTURES = {
    "gpt2": gguf.MODEL_ARCH.GPT2,
    "gpt_neox": gguf.MODEL_ARCH.GPTNEOX,
    "llama": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
}
BYTES = {
    "model": "gpt2",
    "pre": "gpt-2",
    "tokens": [*sorted(ByteLevel.alphabet()), "<|endoftext|>"],
    "token_type": [1] * 256 + [3],
    "merges": ["Ā Ā"],  # llama.cpp wants one, and its result takes the place of byte 1
    "bos_token_id": 256,
    "eos_token_id": 256,
}
BYTES["tokens"][BYTES["tokens"].index("ā")] = "ĀĀ"


def byte_pairs(tokenizer, rows, pre):
    """The `tokenizer.ggml` keys of one of transformers' tokenizers."""
    description = json.loads(tokenizer.backend_tokenizer.to_str())
    spellings = {token: spelling for spelling, token in tokenizer.get_vocab().items()}
    kinds = {each["id"]: 3 if each["special"] else 4 for each in description["added_tokens"]}
    return {
        "model": "gpt2",
        "pre": pre,
        "tokens": [spellings.get(token, f"[PAD{token}]") for token in range(rows)],
        "token_type": [kinds.get(token, 1) if token in spellings else 5 for token in range(rows)],
        "merges": [" ".join(pair) for pair in description["model"]["merges"]],
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }


def _rope_keys(config, head_size):
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    keys = {"rope.freq_base": float(rope["rope_theta"])}
    keys["rope.dimension_count"] = int(head_size * rope.get("partial_rotary_factor", 1))
    if rope["rope_type"] in ("linear", "yarn"):
        keys |= {"rope.scaling.type": rope["rope_type"], "rope.scaling.factor": float(rope["factor"])}
    if rope["rope_type"] == "yarn":
        keys["rope.scaling.original_context_length"] = rope["original_max_position_embeddings"]
    return keys


def _keys(config, head_size):
    keys = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": getattr(config, "intermediate_size", 4 * config.hidden_size),
        "attention.head_count": config.num_attention_heads,
    }
    if config.model_type == "gpt2":
        return keys | {"attention.layer_norm_epsilon": config.layer_norm_epsilon}
    keys |= _rope_keys(config, head_size)
    if config.model_type == "gpt_neox":
        keys["use_parallel_residual"] = config.use_parallel_residual
        return keys | {"attention.layer_norm_epsilon": config.layer_norm_eps}
    if config.model_type == "gemma3_text":
        keys["attention.sliding_window"] = config.sliding_window
    return keys | {
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "attention.key_length": head_size,
        "attention.value_length": head_size,
    }


def _tensors(model, head_size):
    config, kind = model.config, model.config.model_type
    names = gguf.get_tensor_name_map(ARCHITECTURES[kind], config.num_hidden_layers)
    for name, tensor in model.state_dict().items():
        values = tensor.float().numpy()
        if name == "lm_head.weight" and config.tie_word_embeddings and kind != "gpt2":
            continue
        if kind == "gpt2" and ".c_" in name:
            values = values.T
        if kind == "llama" and ("q_proj" in name or "k_proj" in name):
            halves = np.arange(len(values)).reshape(-1, 2, head_size // 2)
            values = values[np.stack([halves[:, 0], halves[:, 1]], axis=-1).ravel()]
        if "query_key_value" in name:
            by_head = np.arange(len(values)).reshape(-1, 3, head_size)
            values = values[np.concatenate([by_head[:, part].ravel() for part in range(3)])]
        if kind == "gemma3_text" and name.endswith("norm.weight"):
            values = values + 1
        yield names.get_name(name, (".weight", ".bias")), values
    if kind == "llama" and config.rope_parameters["rope_type"] == "llama3":
        plain = config.rope_parameters["rope_theta"] ** -(np.arange(0, head_size, 2) / head_size)
        yield "rope_freqs.weight", plain / model.model.rotary_emb.inv_freq.numpy()


def write(model, path, tokenizer=BYTES, keys=None, tensors=None, **options):
    """In float32. `keys` and `tensors` are changes, and None takes one out. `{}` in a key is the architecture."""
    config = model.config
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    architecture = gguf.MODEL_ARCH_NAMES[ARCHITECTURES[config.model_type]]
    metadata = {f"{{}}.{key}": value for key, value in _keys(config, head_size).items()}
    metadata |= {f"tokenizer.ggml.{key}": value for key, value in tokenizer.items()} | (keys or {})
    writer = gguf.GGUFWriter(path, metadata.pop("general.architecture", architecture), **options)
    for key, value in metadata.items():
        if value is not None:
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key.format(architecture), value, kind)
    for name, values in (dict(_tensors(model, head_size)) | (tensors or {})).items():
        if values is not None:
            writer.add_tensor(name, np.ascontiguousarray(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def run(program, *arguments, text=""):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    done = subprocess.run([program, *map(str, arguments)], input=text.encode(), capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode(errors="replace")[-2000:]
    return done.stdout


def quantised(path, kind):
    run("llama-quantize", "--allow-requantize", path, made := path.with_stem(f"{path.stem}-{kind}"), kind, 1)
    return made


def ids(path, text, specials=True):
    """With the start token, if the file asks for one."""
    flags = [] if specials else ["--no-parse-special"]
    return json.loads(
        run("llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape", "--log-disable", *flags, text=text)
    )


def next_logits(path, text):
    """[1, rows], with nothing narrower than float32 on the way."""
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off", "-t", "1", "-c", "512", "--no-warmup", "--no-escape"]
    with tempfile.TemporaryDirectory() as folder:
        run("llama-debug", "-m", path, "-p", text, "--save-logits", "--logits-output-dir", folder, *exact)
        return np.fromfile(Path(folder) / f"llamacpp-{path.stem}.bin", np.float32)[None]
