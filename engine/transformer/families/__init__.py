"""The model types of transformers, a file each: what their `config.json` means, and what their weights are called."""

from . import gemma3, gpt2, gpt_neo, gpt_neox, llama, qwen2, qwen3

FAMILIES = {
    "gpt2": gpt2.FAMILY,
    "gpt_neo": gpt_neo.FAMILY,
    "gpt_neox": gpt_neox.FAMILY,
    "llama": llama.FAMILY,
    "qwen2": qwen2.FAMILY,
    "qwen3": qwen3.FAMILY,
    "gemma3_text": gemma3.FAMILY,
}
