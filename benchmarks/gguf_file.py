"""Write a model as GGUF, for llama.cpp: gguf_file.py MODEL F16|Q8_0 prints the file's path.

MODEL is a Hugging Face model of any family but GPT-Neo, which llama.cpp does not run, or one in `random_models.py`.
"""

import json
import os
import sys
from pathlib import Path

import gguf
import numpy as np
from random_models import resolved

from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.checkpoints.digest import Fingerprint
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import quiet
from gpt2_play.engine.storage import cache_folder

ARCHITECTURES = {
    "gpt2": "gpt2",
    "gpt_neox": "gptneox",
    "llama": "llama",
    "qwen2": "qwen2",
    "qwen3": "qwen3",
    "gemma3_text": "gemma3",
}
NAMES = {
    "embedding": "token_embd",
    "positions": "position_embd",
    "attention_norm": "attn_norm",
    "qkv": "attn_qkv",
    "query_norm": "attn_q_norm",
    "key_norm": "attn_k_norm",
    "attn_out": "attn_output",
    "attn_out_norm": "post_attention_norm",
    "mlp_norm": "ffn_norm",
    "up": "ffn_up",
    "down": "ffn_down",
    "down_norm": "post_ffw_norm",
    "final_norm": "output_norm",
    "head": "output",
}


def architecture_of(model: str) -> str | None:
    """llama.cpp's name for the model's family, or None if it does not run that."""
    given = json.loads((hub.locate(resolved(model), quiet) / "config.json").read_text("utf-8"))
    return ARCHITECTURES.get(given["model_type"])


def _describe_shape(out, config):
    out.add_vocab_size(config.vocabulary)
    out.add_block_count(config.layers)
    out.add_context_length(config.context)
    out.add_embedding_length(config.width)
    out.add_feed_forward_length(config.hidden)
    out.add_head_count(config.heads)
    out.add_head_count_kv(config.kv_heads)
    out.add_key_length(config.head_size)
    out.add_value_length(config.head_size)
    (out.add_layer_norm_rms_eps if config.norm == "rms" else out.add_layer_norm_eps)(config.epsilon)
    if out.arch == "gptneox":
        out.add_parallel_residual(config.layer(0).parallel)


def _describe_positions(out, config):
    sliding = [layer for layer in config.pattern if layer.window]
    if sliding and out.arch != "gemma3":
        sys.exit(f"llama.cpp has no sliding window for {out.arch}")
    if sliding:
        out.add_sliding_window(sliding[0].window)
        out.add_rope_freq_base_swa(sliding[0].rope.base)
    rope = next((layer.rope for layer in config.pattern if not layer.window), None)
    if rope is None:
        return
    out.add_rope_freq_base(rope.base)
    out.add_rope_dimension_count(rope.channels)
    if len(set(rope.divisors)) == 1:
        out.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        out.add_rope_scaling_factor(rope.divisors[0])
    elif rope.divisors:
        if out.arch != "llama" or rope.magnitude != 1:
            sys.exit("Of RoPE's scalings, only linear and Llama 3's are written")
        out.add_tensor("rope_freqs.weight", np.array(rope.divisors, np.float32))


def _split_name(description):
    """What llama.cpp calls the tokenizer's way of splitting text."""
    splitting = json.dumps(description["pre_tokenizer"])
    marks = {"Digits": "smollm", "{1,3}": "llama-bpe", "Regex": "qwen2"}
    return next((name for mark, name in marks.items() if mark in splitting), "gpt-2")


def _describe_tokenizer(out, config, source):
    description = json.loads((source / "tokenizer.json").read_text("utf-8"))
    if description["decoder"]["type"] != "ByteLevel":
        out.add_tokenizer_model("no_vocab")  # the benchmarks pass ids
        return
    listed = {token: (spelling, gguf.TokenType.NORMAL) for spelling, token in description["model"]["vocab"].items()}
    for added in description["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        listed[added["id"]] = added["content"], kind
    tokens = [listed.get(token, (f"[PAD{token}]", gguf.TokenType.UNUSED)) for token in range(config.vocabulary)]
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in description["model"]["merges"]]
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre(_split_name(description))
    out.add_token_list([spelling for spelling, _ in tokens])
    out.add_token_types([int(kind) for _, kind in tokens])
    out.add_token_merges(merges)
    given = json.loads((source / "config.json").read_text("utf-8"))
    end = int(np.ravel(given["eos_token_id"])[0])
    out.add_bos_token_id(given.get("bos_token_id") or end)
    out.add_add_bos_token(False)  # unless it is told, Ollama's own engine adds one for a Llama
    out.add_eos_token_id(end)


def _parts(part, values, config, architecture):
    """One of our tensors under llama.cpp's names. It joins fewer matrices than we do."""
    if part == "up" and config.layer(0).gated:
        return dict(zip(("ffn_gate", "ffn_up"), np.split(values, 2), strict=True))
    if part != "qkv" or architecture in ("gpt2", "gptneox"):
        return {NAMES[part]: values}
    ends = np.cumsum([config.heads, config.kv_heads]) * config.head_size
    parts = dict(zip(("attn_q", "attn_k", "attn_v"), np.split(values, ends), strict=True))
    if architecture == "llama":  # whose RoPE pairs neighbours there
        for name in ("attn_q", "attn_k"):
            by_half = parts[name].reshape(-1, 2, config.head_size // 2, *values.shape[1:])
            parts[name] = by_half.swapaxes(1, 2).reshape(parts[name].shape)
    return parts


def _add_tensors(out, checkpoint, kind):
    for name in checkpoint.tensors:
        *layer, part, ending = (name if "." in name else f"{name}.weight").split(".")
        prefix = f"blk.{layer[0]}." if layer else ""
        for theirs, values in _parts(part, checkpoint.read(name), checkpoint.config, out.arch).items():
            stored = gguf.GGMLQuantizationType[kind if values.ndim == 2 and part != "positions" else "F32"]
            content = gguf.quants.quantize(np.ascontiguousarray(values), stored)
            out.add_tensor(f"{prefix}{theirs}.{ending}", content, raw_dtype=stored)


def gguf_file(model: str, kind: str) -> Path:
    source = hub.locate(resolved(model), quiet)
    checkpoint = open_checkpoint(source)
    digest = Fingerprint([*checkpoint.files, source / "config.json"]).digest[:8]
    path = cache_folder() / "gguf" / digest / f"{Path(model).name}-{kind}.gguf"
    if path.exists():
        return path
    architecture = architecture_of(model) or sys.exit(f"llama.cpp does not run the family of {model}")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.part")  # two test processes may both be writing it
    out = gguf.GGUFWriter(partial, architecture)
    _describe_shape(out, checkpoint.config)
    _describe_positions(out, checkpoint.config)
    _describe_tokenizer(out, checkpoint.config, source)
    _add_tensors(out, checkpoint, kind)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    return partial.replace(path)


if __name__ == "__main__":
    print(gguf_file(*sys.argv[1:]))
