"""What every tokenizer does."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..errors import PlayError


@dataclass(kw_only=True, eq=False)
class Tokenizer(ABC):
    name: str
    pieces: list[bytes]  # by id
    specials: dict[str, int]
    start: int
    stops: frozenset[int]  # the tokens that end a text
    adds_start: bool = False
    adds_space: bool = False  # before the first word, as SentencePiece does
    chat_template: str | None = None
    template_tokens: dict[str, str] = field(default_factory=dict)  # such as `eos_token`

    @abstractmethod
    def encode_plain(self, text: str, opening: bool) -> list[int]:
        """Encode text in which nothing is a special token. `opening` text has nothing but the start token before it."""

    def encode(self, text: str, specials: bool = False, opening: bool = True) -> list[int]:
        """With `specials`, the spelling of a special token is that token. No start token is added."""
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise PlayError(f"The text is not valid UTF-8 at character {error.start + 1}") from error
        ids: list[int] = []
        for index, part in enumerate(self.special_pattern.split(text) if specials else [text]):
            if index % 2:
                ids.append(self.specials[part])
            elif part:
                ids += self.encode_plain(part, opening and not ids)
        return ids

    def piece(self, token: int, previous: int | None) -> bytes:
        piece = self.pieces[token]
        return piece.removeprefix(b" ") if self.adds_space and previous in (self.start, None) else piece

    def spell(self, ids: Sequence[int], previous: int | None = None) -> list[bytes]:
        return [self.piece(token, before) for token, before in zip(ids, [previous, *ids], strict=False)]

    def check(self, ids: Iterable[int]) -> None:
        if (bad := next((token for token in ids if not 0 <= token < len(self.pieces)), None)) is not None:
            raise PlayError(f"{bad} is not a token id; this vocabulary has 0 to {len(self.pieces) - 1:,}")

    def cannot_spell(self, character: str) -> PlayError:
        return PlayError(f"This model's tokenizer has no token for {character!r} (U+{ord(character):04X})")

    @cached_property
    def special_ids(self) -> frozenset[int]:
        return frozenset(self.specials.values())

    @cached_property
    def special_pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self.specials, key=len, reverse=True)
        return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.pieces)


def fingerprint(pieces: list[bytes]) -> str:
    return hashlib.sha256(b"\xff\0".join(pieces)).hexdigest()[:12]
