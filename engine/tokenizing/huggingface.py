"""Any other `tokenizer.json`, on the `tokenizers` library."""

import copy
import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import tokenizers

from ..errors import PlayError
from .base import Tokenizer
from .gpt2 import byte_level_piece

BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")


def _parts(node: Any) -> Iterator[dict[str, Any]]:
    """A normalizer, pre-tokenizer or decoder, and all that are nested in it."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _parts(child)


def _sentence_piece(spelling: str) -> bytes:
    byte = BYTE_PIECE.fullmatch(spelling)
    return bytes.fromhex(byte[1]) if byte else spelling.replace("▁", " ").encode()


def _built(description: dict[str, Any]) -> Any:
    try:
        built = tokenizers.Tokenizer.from_str(json.dumps(description | {"truncation": None, "padding": None}))
    except Exception as error:  # the library has no narrower class
        raise PlayError(f"its tokenizer.json is not valid: {error}") from error
    built.encode_special_tokens = True  # which means: as plain text
    return built


class HuggingFaceTokenizer(Tokenizer):
    def __init__(self, description: dict[str, Any]) -> None:
        self._description, self._opening = description, _built(description)
        decoders = {part.get("type") for part in _parts(description.get("decoder"))}
        if not decoders & {"ByteLevel", "ByteFallback", "Metaspace"}:
            raise PlayError("its tokenizer.json is neither byte-level nor SentencePiece")
        is_byte_level = "ByteLevel" in decoders
        added = self._opening.get_added_tokens_decoder()
        spellings = {token: spelling for spelling, token in self._opening.get_vocab().items()}
        to_bytes = byte_level_piece if is_byte_level else _sentence_piece
        pieces = [
            added[token].content.encode() if token in added else to_bytes(spellings.get(token, ""))
            for token in range(max(spellings) + 1)
        ]
        self._missing = set(range(256)) - {piece[0] for piece in pieces if len(piece) == 1} if is_byte_level else set()
        bare, framed = (self._opening.encode("a", add_special_tokens=framing).ids for framing in (False, True))
        adds_start = framed[:1] != bare[:1]
        super().__init__(
            name="byte-level pairs" if is_byte_level else "SentencePiece",
            pieces=pieces,
            specials={token.content: number for number, token in added.items() if token.special},
            start=framed[0] if adds_start else 0,
            stops=frozenset(),
            adds_start=adds_start,
            adds_space=bool(bare) and pieces[bare[0]].startswith(b" "),
        )

    @cached_property
    def _continuing(self) -> Any:
        """The same tokenizer without the space that it puts first."""
        description = copy.deepcopy(self._description)
        for part in _parts([description.get("normalizer"), description.get("pre_tokenizer")]):
            for key, nothing in (("prepend", ""), ("prepend_scheme", "never"), ("add_prefix_space", False)):
                if key in part:
                    part[key] = nothing
        return _built(description)

    def encode_plain(self, text: str, opening: bool) -> list[int]:
        if self._missing.intersection(text.encode()):  # the library would drop these without a word
            raise self.cannot_spell(next(letter for letter in text if self._missing.intersection(letter.encode())))
        encoder = self._continuing if self.adds_space and not opening else self._opening
        ids: list[int] = encoder.encode(text, add_special_tokens=False).ids
        return ids
