"""Write GPT-2 or SmolLM2 as GGUF, for llama.cpp: gguf_file.py MODEL F16|Q8_0 prints the file's path."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
import numpy as np
from safetensors.numpy import load_file

from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import quiet
from gpt2_play.engine.storage import cache_folder


def _describe(out, config, source):
    out.add_block_count(config.layers)
    out.add_context_length(config.context)
    out.add_embedding_length(config.width)
    out.add_feed_forward_length(config.hidden)
    out.add_head_count(config.heads)
    if config.rope_base:
        out.add_head_count_kv(config.kv_heads)
        out.add_layer_norm_rms_eps(config.epsilon)
        out.add_rope_freq_base(config.rope_base)
    else:
        out.add_layer_norm_eps(config.epsilon)
    vocabulary = json.loads((source / "vocab.json").read_text("utf-8"))
    end = vocabulary["<|endoftext|>"]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm" if config.rope_base else "gpt-2")
    out.add_token_list(sorted(vocabulary, key=vocabulary.get))
    added = json.loads((source / "tokenizer.json").read_text("utf-8"))["added_tokens"]
    specials = {token["id"] for token in added if token["special"]}
    out.add_token_types([3 if token in specials else 1 for token in range(len(vocabulary))])
    out.add_token_merges((source / "merges.txt").read_text("utf-8").splitlines()[1:])
    out.add_bos_token_id(end)
    out.add_add_bos_token(False)  # unless it is told, Ollama's own engine adds one for a Llama
    out.add_eos_token_id(json.loads((source / "config.json").read_text("utf-8"))["eos_token_id"])


def gguf_file(model: str, kind: str) -> Path:
    path = cache_folder() / "gguf" / f"{model}-{kind}.gguf"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    source = hub.locate(model, quiet)
    config = open_checkpoint(source).config
    out = gguf.GGUFWriter(path.with_suffix(".part"), "llama" if config.rope_base else "gpt2")
    _describe(out, config, source)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA if config.rope_base else gguf.MODEL_ARCH.GPT2, config.layers)
    for name, tensor in load_file(source / "model.safetensors").items():
        if name.endswith(".attn.bias"):
            continue
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp's RoPE pairs neighbours
            tensor = tensor.reshape(-1, 2, config.head_size // 2, config.width).swapaxes(1, 2).reshape(tensor.shape)
        stored = gguf.GGMLQuantizationType[kind if tensor.ndim == 2 and "wpe" not in name else "F32"]
        values = gguf.quants.quantize(np.ascontiguousarray(tensor.T if ".c_" in name else tensor, np.float32), stored)
        theirs = name if config.rope_base else "transformer." + name.removeprefix("transformer.")
        out.add_tensor(names.get_name(theirs, (".weight", ".bias")), values, raw_dtype=stored)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    return path.with_suffix(".part").rename(path)


if __name__ == "__main__":
    print(gguf_file(*sys.argv[1:]))
