"""GPT-2's tokenizer, on tiktoken, built from the model's own vocabulary."""

import re
from functools import cached_property
from itertools import pairwise
from typing import Any

import tiktoken

from .base import Tokenizer, fingerprint

END_OF_TEXT = "<|endoftext|>"
SIZE = 50257
FINGERPRINT = "92f686710fd3"
MERGES_DIGEST = "04e3597d7996"  # how the SHA-256 of its merges, one a line, begins
SPLIT = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
# tiktoken's regex engine panics on a very long run of white space that has text after it. Python counts four control
# characters as white space that it does not.
LONG_SPACE = re.compile(r"[^\S\x1c-\x1f]{500,}")

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
_LETTER_TO_BYTE = {byte: byte for byte in _PRINTABLE} | {256 + place: byte for place, byte in enumerate(_OTHERS)}


def byte_level_piece(spelling: str) -> bytes:
    """The bytes of an entry in a byte-level vocabulary file, which spells each byte as a printable letter."""
    return spelling.translate(_LETTER_TO_BYTE).encode("latin-1")


def pieces_if_stock(vocabulary: Any) -> list[bytes] | None:
    """The pieces of a `vocab.json` that is GPT-2's own."""
    if not isinstance(vocabulary, dict) or len(vocabulary) != SIZE or max(vocabulary.values()) != SIZE - 1:
        return None
    try:
        pieces = [byte_level_piece(spelling) for spelling in sorted(vocabulary, key=vocabulary.__getitem__)]
    except UnicodeEncodeError:
        return None
    return pieces if fingerprint(pieces) == FINGERPRINT else None


class Gpt2Tokenizer(Tokenizer):
    """For a vocabulary whose ids are its merge ranks, with end-of-text last."""

    def __init__(self, pieces: list[bytes]) -> None:
        end = len(pieces) - 1
        super().__init__(
            name="GPT-2 byte pairs", pieces=pieces, specials={END_OF_TEXT: end}, start=end, stops=frozenset([end])
        )

    @cached_property
    def _encoding(self) -> tiktoken.Encoding:
        ranks = {piece: rank for rank, piece in enumerate(self.pieces[:-1])}
        return tiktoken.Encoding("gpt2", pat_str=SPLIT, mergeable_ranks=ranks, special_tokens={})

    def encode_plain(self, text: str, opening: bool) -> list[int]:
        # The pattern itself splits such a run before its last character, so cutting there changes no token.
        cuts = [0, *(run.end() - 1 for run in LONG_SPACE.finditer(text) if run.end() < len(text)), len(text)]
        return [token for start, end in pairwise(cuts) for token in self._encoding.encode_ordinary(text[start:end])]
