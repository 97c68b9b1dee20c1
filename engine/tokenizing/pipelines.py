"""The steps of a `tokenizer.json`, and what the tokenizer classes of transformers put in their place."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from gpt2_play.engine.errors import PlayError

from .gpt2 import END_OF_TEXT

Json = dict[str, Any]

QWEN2_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def parts(node: Any) -> Iterator[Json]:
    """A normalizer, pre-tokenizer or decoder, and all that are nested in it."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from parts(child)


def steps(description: Json) -> set[str]:
    """What is done to text before it is merged: each step's type, and the pattern of one that has its own."""
    found = set()
    for part in parts([description.get("normalizer"), description.get("pre_tokenizer")]):
        if part.get("type") == "ByteLevel" and not part.get("use_regex", True):
            found.add("bytes alone")
        else:
            found |= {part[key] for key in ("type", "Regex", "String") if key in part}
    return found - {"Sequence"}


def byte_level(add_prefix_space: bool = False, use_regex: bool = True) -> Json:
    return {"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": True, "use_regex": use_regex}


def _gpt2(config: Json) -> Json:
    return {
        "normalizer": None,
        "pre_tokenizer": byte_level(bool(config.get("add_prefix_space"))),
        "decoder": byte_level(),
        "model": {"type": "BPE"},
    }


def _qwen2(config: Json) -> Json:
    split = {"type": "Split", "pattern": {"Regex": QWEN2_SPLIT}, "behavior": "Isolated", "invert": False}
    as_bytes = byte_level(bool(config.get("add_prefix_space")), use_regex=False)
    return {
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, as_bytes]},
        "decoder": byte_level(),
        "model": {"type": "BPE"},
    }


def _gpt_neox(config: Json) -> Json:
    return _gpt2(config) | {"normalizer": {"type": "NFC"}, "post_processor": None}  # it drops the file's start token


def _gemma(config: Json) -> Json:
    return {
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
        "pre_tokenizer": None,  # its own splits at spaces, of which none is left by then
        "decoder": {"type": "ByteFallback"},
        "model": {"type": "BPE", "fuse_unk": True, "byte_fallback": True},
    }


def _llama(config: Json) -> Json:
    scheme = "always" if config.get("legacy") else "first"  # whether a space also follows each special token
    if config.get("add_prefix_space") is False:
        scheme = "never"
    return {
        "normalizer": None,
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False},
        "decoder": {"type": "ByteFallback"},
        "model": {"type": "BPE", "fuse_unk": True, "byte_fallback": True},
    }


@dataclass(frozen=True)
class TokenizerClass:
    """transformers takes only the vocabulary and merges from the file, and builds the rest from the config."""

    build: Callable[[Json], Json]
    steps: frozenset[str]  # those of a file that it stands for
    tokens: Mapping[str, str] = field(default_factory=dict)  # unless the config names others
    resets_specials: bool = False  # its special tokens lose their lstrip and the like

    def stands_for(self, description: Json) -> bool:
        """If the file has a step that this lacks, the model was trained with that step, and it must not be dropped."""
        model = description["model"]
        return model.get("type", "BPE") == "BPE" and "merges" in model and steps(description) <= self.steps


CLASSES = {
    "GPT2Tokenizer": TokenizerClass(
        _gpt2, frozenset({"ByteLevel"}), dict.fromkeys(("bos_token", "eos_token", "unk_token"), END_OF_TEXT)
    ),
    "Qwen2Tokenizer": TokenizerClass(
        _qwen2,
        frozenset({"NFC", "Split", QWEN2_SPLIT, "ByteLevel", "bytes alone"}),
        dict.fromkeys(("eos_token", "unk_token", "pad_token"), END_OF_TEXT),
        resets_specials=True,
    ),
    "GPTNeoXTokenizer": TokenizerClass(
        _gpt_neox,
        frozenset({"NFC", "ByteLevel"}),
        dict.fromkeys(("bos_token", "eos_token", "unk_token"), END_OF_TEXT) | {"pad_token": "<|padding|>"},
    ),
    "GemmaTokenizer": TokenizerClass(
        _gemma,
        frozenset({"Replace", " ", "Split"}),
        {f"{role}_token": f"<{role}>" for role in ("bos", "eos", "unk", "pad", "mask")},
    ),
    "LlamaTokenizer": TokenizerClass(
        _llama,
        frozenset({"Prepend", "Replace", " ", "Metaspace"}),
        {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
    ),
}
AS_IN_THE_FILE = ("TokenizersBackend", "PreTrainedTokenizer", "PythonBackend", "BloomTokenizer")
USUAL_CLASS = {  # by model type
    "gpt2": "GPT2Tokenizer",
    "gpt_neo": "GPT2Tokenizer",
    "gpt_neox": "GPTNeoXTokenizer",
    "qwen3": "Qwen2Tokenizer",
    "gemma3_text": "GemmaTokenizer",
}
ONLY_CLASS = {"qwen2": "Qwen2Tokenizer"}  # whatever the config says


def tokenizer_class(config: Json, model_config: Json, description: Json) -> TokenizerClass | None:
    """The class that `AutoTokenizer` chooses, or None for one that takes the file as it is."""
    model_type = model_config.get("model_type", "")
    declared = config.get("tokenizer_class") or model_config.get("tokenizer_class")
    name = str(ONLY_CLASS.get(model_type) or declared or USUAL_CLASS.get(model_type, "")).removesuffix("Fast")
    is_byte_level = bool(steps(description) & {"ByteLevel", "bytes alone"})
    if not name or name in AS_IN_THE_FILE or (name == "LlamaTokenizer" and is_byte_level):
        return None
    if name not in CLASSES:
        raise PlayError(
            f"its tokenizer_class {declared} is not supported; "
            "set that to TokenizersBackend if tokenizer.json holds the whole tokenizer"
        )
    return CLASSES[name]
