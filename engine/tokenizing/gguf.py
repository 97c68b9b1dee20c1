"""The tokenizer that a GGUF file holds, with the ids that llama.cpp gives."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from gguf.constants import TokenType

from gpt2_play.engine.errors import PlayError

from . import folder, gpt2
from .base import ENDS_PROMPTS, Tokenizer
from .pipelines import QWEN2_SPLIT, Json, byte_level
from .scored import ScoredTokenizer

PREFIX = "tokenizer.ggml."
REMEDY = "name the model's tokenizer.json with --tokenizer"
LLAMA3_SPLIT = QWEN2_SPLIT.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
PADDING = re.compile(r"\[PAD\d+\]")  # the converter's name for a row that has no token
BYTE = re.compile(r"<0x([0-9A-F]{2})>")
ROLES = {"bos_token": "bos", "eos_token": "eos", "unk_token": "unknown", "pad_token": "padding"}
# A file has room for few stop tokens, so llama.cpp knows the others by their spelling.
ENDINGS = {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>"}
ENDINGS_IF_SPECIAL = {"</s>", "<eos>"}  # which other vocabularies have as words


class Splitting(NamedTuple):
    steps: list[Json]
    is_like_llama3: bool = False  # a word of the vocabulary is taken whole, and prompts get the start token


def _by_pattern(pattern: str) -> list[Json]:
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    return [split, byte_level(use_regex=False)]


SPLITTINGS = {
    name: splitting
    for names, splitting in (
        ("gpt-2 phi-2 mpt olmo", Splitting([byte_level()])),
        ("smollm starcoder refact", Splitting([{"type": "Digits", "individual_digits": True}, byte_level()])),
        ("qwen2 deepseek-r1-qwen stablelm2", Splitting(_by_pattern(QWEN2_SPLIT))),
        ("dbrx smaug-bpe", Splitting(_by_pattern(LLAMA3_SPLIT))),
        ("llama-bpe llama3 llama-v3", Splitting(_by_pattern(LLAMA3_SPLIT), is_like_llama3=True)),
    )
    for name in names.split()
}


@dataclass(kw_only=True, eq=False, repr=False)
class _SentencePiece(ScoredTokenizer):
    whole: Mapping[str, int]  # the pieces that are found before any merging, though they are not special

    @cached_property
    def _whole_pattern(self) -> re.Pattern[str]:
        return re.compile(f"({'|'.join(map(re.escape, sorted(self.whole, key=len, reverse=True))) or '(?!)'})")

    def opens_after(self, special: int) -> bool:
        return self.adds_space

    def encode_plain(self, text: str, opening: bool) -> list[int]:
        ids: list[int] = []
        for index, part in enumerate(self._whole_pattern.split(text)):
            if index % 2:
                ids.append(self.whole[part])
            elif part:
                ids += super().encode_plain(part.replace("▁", " "), opening or index > 0)
        return ids


class _Vocabulary:
    def __init__(self, metadata: Mapping[str, Any]) -> None:
        self.keys = {key.removeprefix(PREFIX): value for key, value in metadata.items() if key.startswith(PREFIX)}
        self.is_sentence_piece = self.keys.get("model") == "llama"
        if not self.is_sentence_piece and self.keys.get("model") != "gpt2":
            raise PlayError(f"its {PREFIX}model is {self.keys.get('model')}, and only gpt2 and llama are supported")
        self.spellings: list[str] = list(self.keys["tokens"])
        self.kinds: list[int] = list(self.keys.get("token_type") or [TokenType.NORMAL] * len(self.spellings))
        if len(self.kinds) != len(self.spellings):
            raise PlayError(f"its {PREFIX}token_type is not as long as its {PREFIX}tokens")
        while self.kinds[-1] != TokenType.NORMAL and PADDING.fullmatch(self.spellings[-1]):
            del self.spellings[-1], self.kinds[-1]
        usual = {"unknown": 0, "bos": 1, "eos": 2} if self.is_sentence_piece else {}
        numbers = {role: self.keys.get(f"{role}_token_id", usual.get(role)) for role in (*ROLES.values(), "eot", "eom")}
        self.roles = {role: at for role, at in numbers.items() if type(at) is int and 0 <= at < len(self.spellings)}
        self.stops = {self.roles[role] for role in ("eos", "eot", "eom") if role in self.roles}
        for token, spelling in enumerate(self.spellings):
            if spelling in ENDINGS or (spelling in ENDINGS_IF_SPECIAL and self.kinds[token] == TokenType.CONTROL):
                self.stops.add(token)
                self.kinds[token] = TokenType.CONTROL

    def of_kind(self, *kinds: int) -> dict[str, int]:
        wanted = set(map(int, kinds))
        return {self.spellings[at]: at for at, kind in enumerate(self.kinds) if kind in wanted and self.spellings[at]}

    @property
    def specials(self) -> dict[str, int]:
        return self.of_kind(TokenType.CONTROL, TokenType.UNKNOWN)


def _sentence_piece(vocabulary: _Vocabulary) -> Tokenizer:
    scores = list(map(float, vocabulary.keys.get("scores") or [0] * len(vocabulary.spellings)))
    if len(scores) < len(vocabulary.spellings):
        raise PlayError(f"its {PREFIX}scores are fewer than its {PREFIX}tokens")
    pieces = [spelling.replace("▁", " ").encode() for spelling in vocabulary.spellings]
    specials = vocabulary.specials
    for spelling, token in specials.items():
        pieces[token] = spelling.encode()
    bytes_alone = ((BYTE.fullmatch(spelling), token) for token, spelling in enumerate(vocabulary.spellings))
    byte_ids = {int(byte[1], 16): token for byte, token in bytes_alone if byte}
    for value, token in byte_ids.items():
        pieces[token] = bytes([value])
    whole = vocabulary.of_kind(TokenType.USER_DEFINED)
    # Spaces are ▁ by the time of merging, so a piece that is spelt with a real one is never made.
    unmade = {*specials.values(), *byte_ids.values(), *(token for spelling, token in whole.items() if " " in spelling)}
    return _SentencePiece(
        name="SentencePiece",
        pieces=pieces,
        specials=specials,
        start=0,
        stops=frozenset(),
        adds_start=True,
        adds_space=bool(vocabulary.keys.get("add_space_prefix", True)),
        scores=scores,
        ids={piece: token for token, piece in enumerate(pieces) if token not in unmade},
        byte_ids=byte_ids,
        whole=whole,
    )


def _byte_pairs(vocabulary: _Vocabulary) -> Tokenizer:
    ids = {spelling: token for token, spelling in enumerate(vocabulary.spellings)}
    if len(ids) < len(vocabulary.spellings):
        raise PlayError("it has a token twice")
    name = vocabulary.keys.get("pre", "default")
    if name == "default" and gpt2.pieces_if_stock(ids):
        name = "gpt-2"  # for a file from before this key
    if name not in SPLITTINGS:
        problem = f"is {name}" if "pre" in vocabulary.keys else "is missing"
        raise PlayError(f"its pre-tokenizer ({PREFIX}pre) {problem}, and only {', '.join(SPLITTINGS)} are supported")
    if vocabulary.keys.get("add_space_prefix"):
        raise PlayError(f"it sets {PREFIX}add_space_prefix on byte pairs, which is not supported")
    steps, is_like_llama3 = SPLITTINGS[name]
    specials = vocabulary.specials
    added = specials | vocabulary.of_kind(TokenType.USER_DEFINED)
    description = {
        "added_tokens": [
            folder.added_token({"id": token, "content": spelling, "normalized": False}, spelling in specials)
            for spelling, token in added.items()
        ],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps} if steps[1:] else steps[0],
        "decoder": byte_level(),
        "model": {"type": "BPE", "vocab": ids, "merges": vocabulary.keys["merges"], "ignore_merges": is_like_llama3},
    }
    tokenizer = folder.build(description, splits_specials=False)
    tokenizer.adds_start = is_like_llama3
    return tokenizer


def _read(metadata: Mapping[str, Any], rows: int) -> Tokenizer:
    vocabulary = _Vocabulary(metadata)
    if len(vocabulary.spellings) > rows:
        raise PlayError(f"it has {len(vocabulary.spellings):,} tokens, and the model has {rows:,}")
    for key in ("remove_extra_whitespaces", "precompiled_charsmap"):
        if vocabulary.keys.get(key):
            raise PlayError(f"it sets {PREFIX}{key}, which is not supported")
    tokenizer = _sentence_piece(vocabulary) if vocabulary.is_sentence_piece else _byte_pairs(vocabulary)
    roles = vocabulary.roles
    tokenizer.stops = frozenset(vocabulary.stops)
    tokenizer.start = roles.get("bos", roles.get("eos", min(vocabulary.stops, default=0)))
    tokenizer.adds_start = bool(vocabulary.keys.get("add_bos_token", tokenizer.adds_start)) and "bos" in roles
    tokenizer.prompt_flaw = ENDS_PROMPTS if vocabulary.keys.get("add_eos_token") else None
    tokenizer.template_tokens = {ours: vocabulary.spellings[roles[its]] for ours, its in ROLES.items() if its in roles}
    if template := metadata.get("tokenizer.chat_template"):
        if not isinstance(template, str):
            raise PlayError("its chat_template is not text")
        tokenizer.chat_template = template
    return tokenizer


def read(metadata: Mapping[str, Any], rows: int, file_name: str) -> Tokenizer:
    try:
        return _read(metadata, rows)
    except KeyError as error:
        raise PlayError(f"{file_name} has no {PREFIX}{error.args[0]}; {REMEDY}") from error
    except (PlayError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise PlayError(f"Cannot read the tokenizer in {file_name}: {error}; {REMEDY}") from error
