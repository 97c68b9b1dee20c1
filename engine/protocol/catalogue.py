"""The models that the picker suggests, and those of them that have short names."""

from typing import NamedTuple


class Suggestion(NamedTuple):
    name: str  # a short name or a hub id
    parameters: int
    download: int  # bytes, roughly; the hub is asked for the exact figure before anything is fetched
    about: str
    repository: str = ""  # that a short name stands for
    is_gated: bool = False  # its owner's licence must be accepted on the hub


M = 10**6
SUGGESTIONS = {
    "To continue a text": (
        Suggestion("gpt2", 124 * M, 550 * M, "the classic", "openai-community/gpt2"),
        Suggestion("distilgpt2", 82 * M, 360 * M, "half the layers, and faster", "distilbert/distilgpt2"),
        Suggestion("gpt2-medium", 355 * M, 1500 * M, "more coherent", "openai-community/gpt2-medium"),
        Suggestion("gpt2-large", 774 * M, 3200 * M, "larger still", "openai-community/gpt2-large"),
        Suggestion("gpt2-xl", 1558 * M, 6400 * M, "the largest GPT-2", "openai-community/gpt2-xl"),
        Suggestion("smollm2", 135 * M, 270 * M, "GPT-2's size, better trained", "HuggingFaceTB/SmolLM2-135M"),
        Suggestion("google/gemma-3-270m", 268 * M, 570 * M, "many languages", is_gated=True),
        Suggestion("Qwen/Qwen3-0.6B-Base", 596 * M, 1200 * M, "prose, code, many languages"),
    ),
    "To chat": (
        Suggestion("smollm2-instruct", 135 * M, 270 * M, "tiny and quick", "HuggingFaceTB/SmolLM2-135M-Instruct"),
        Suggestion("HuggingFaceTB/SmolLM2-360M-Instruct", 362 * M, 730 * M, "steadier, and still quick"),
        Suggestion("Qwen/Qwen3-0.6B", 596 * M, 1500 * M, "thinks before it answers"),
        Suggestion("google/gemma-3-1b-it", 1000 * M, 2000 * M, "a fluent writer", is_gated=True),
        Suggestion("meta-llama/Llama-3.2-1B-Instruct", 1236 * M, 2500 * M, "an all-rounder", is_gated=True),
        Suggestion("Qwen/Qwen3-1.7B", 1721 * M, 4100 * M, "the ablest of these"),
    ),
    "To study": (
        Suggestion("EleutherAI/pythia-160m", 162 * M, 380 * M, "checkpoints too: @step1000"),
        Suggestion("roneneldan/TinyStories-33M", 69 * M, 290 * M, "four layers that tell tales"),
    ),
}
KNOWN_MODELS = {each.name: each for group in SUGGESTIONS.values() for each in group if each.repository}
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
