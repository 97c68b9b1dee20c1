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


def repository(name: str) -> str:
    known = KNOWN_MODELS.get(name.lower())
    return known.repository if known else name
