"""What every tokenizer does."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError

ENDS_PROMPTS = (
    "This model's tokenizer puts a token after every text (add_eos_token, or the post_processor of tokenizer.json), "
    "so a prompt could not be continued; save it with add_eos_token=False, or chat"
)


class Found(NamedTuple):
    """A special token in a text, and the characters that it takes, which can include white space around it."""

    start: int
    end: int
    token: int


@dataclass(kw_only=True, eq=False, repr=False)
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
    beyond_model: dict[int, bytes] = field(default_factory=dict)  # added tokens that the model has no row for
    prompt_flaw: str | None = None  # why it can encode a chat, but no plain prompt
    notes: tuple[str, ...] = ()  # what was guessed

    @abstractmethod
    def encode_plain(self, text: str, opening: bool) -> list[int]:
        """Encode text in which nothing is a special token. `opening` text gets the space that `adds_space` means."""

    def find_specials(self, text: str) -> list[Found]:
        return [Found(*match.span(), self.specials[match[0]]) for match in self._special_pattern.finditer(text)]

    def opens_after(self, special: int) -> bool:
        """Whether text after this special token is encoded as if it were the first."""
        return False

    def _encode_with_specials(self, text: str, opening: bool) -> list[int]:
        return self._encode_around(text, self.find_specials(text), opening)

    def _encode_around(self, text: str, specials: Sequence[Found], opening: bool) -> list[int]:
        ids: list[int] = []
        done = 0
        for start, end, token in specials:
            if done < start:
                ids += self.encode_plain(text[done:start], opening)
            ids.append(token)
            done, opening = end, self.opens_after(token)
        return ids + self.encode_plain(text[done:], opening) if done < len(text) else ids

    def encode(self, text: str, specials: bool | Sequence[Found] = False, opening: bool = True) -> list[int]:
        """`specials` says whether the spelling of a special token is that token, or where. No start token is added."""
        check_unicode(text)
        if specials is True:
            ids = self._encode_with_specials(text, opening)
        else:
            ids = self._encode_around(text, specials or (), opening)
        if self.beyond_model and (last := max(ids, default=0)) in self.beyond_model:
            raise self.has_no_row(last)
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

    def has_no_row(self, token: int) -> PlayError:
        spelling = self.beyond_model[token].decode(errors="replace")
        return PlayError(f"The token {spelling} ({token}) was added to the tokenizer, and the model has no row for it")

    @cached_property
    def special_ids(self) -> frozenset[int]:
        return frozenset(self.specials.values())

    @cached_property
    def _special_pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self.specials, key=len, reverse=True)
        return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.pieces)


def check_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise PlayError(f"The text is not valid UTF-8 at character {error.start + 1}") from error


def fingerprint(pieces: list[bytes]) -> str:
    return hashlib.sha256(b"\xff\0".join(pieces)).hexdigest()[:12]
