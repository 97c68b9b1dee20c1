"""The models that have short names."""

from typing import NamedTuple


class Known(NamedTuple):
    repository: str
    parameters: str
    download: str
    about: str


KNOWN_MODELS = {
    "gpt2": Known("openai-community/gpt2", "124M", "550 MB", "the classic"),
    "distilgpt2": Known("distilbert/distilgpt2", "82M", "350 MB", "half the layers"),
    "gpt2-medium": Known("openai-community/gpt2-medium", "355M", "1.5 GB", "more coherent"),
    "gpt2-large": Known("openai-community/gpt2-large", "774M", "3.2 GB", "larger still"),
    "gpt2-xl": Known("openai-community/gpt2-xl", "1.6B", "6.4 GB", "the largest GPT-2"),
    "smollm2": Known("HuggingFaceTB/SmolLM2-135M", "135M", "270 MB", "a small Llama"),
    "smollm2-instruct": Known("HuggingFaceTB/SmolLM2-135M-Instruct", "135M", "270 MB", "tuned for chat"),
}
CHAT_MODEL = "smollm2-instruct"

# The commit that each short name stands for. Archives record the bare name, so none of these may ever change.
PINS = {
    "gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "gpt2-medium": "6dcaa7a952f72f9298047fd5137cd6e4f05f41da",
    "gpt2-large": "32b71b12589c2f8d625668d2335a01cac3249519",
    "gpt2-xl": "15ea56dee5df4983c59b2538573817e1667135e2",
    "smollm2": "93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
    "smollm2-instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
}
MAIN = "main"


class Source(NamedTuple):
    repository: str
    revision: str  # a commit, branch or tag


def source(name: str) -> Source:
    """Where on the hub a short name or a hub id points, with or without `@revision`."""
    base, _, revision = name.partition("@")
    if known := KNOWN_MODELS.get(base.lower()):
        return Source(known.repository, revision or PINS[base.lower()])
    return Source(base, revision or MAIN)
