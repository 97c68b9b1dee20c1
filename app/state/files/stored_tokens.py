"""Reading tokens from format 2, quickly: a column at a time, and their alternatives only when they are asked for."""

import functools
import json
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

from gpt2_play.engine.protocol.tokens import Alternative, Token

from .repairs import Repairer, of_kind, piece_in
from .session_format import FLAGS, RANGES

NO_ALTERNATIVES = "some tokens lost their alternatives"


@functools.lru_cache(16)
def _parsed(line: bytes) -> list[tuple[Alternative, ...]]:
    return TokenReader().alternatives(line)


class StoredAlternatives(Sequence[Alternative]):
    """Those of one token, which behave as the tuple that they stand for."""

    __slots__ = ("_line", "_place")

    def __init__(self, line: bytes, place: int) -> None:
        self._line = line
        self._place = place

    def _read(self) -> tuple[Alternative, ...]:
        listed = _parsed(self._line)
        return listed[self._place] if self._place < len(listed) else ()

    def __getitem__(self, index: Any) -> Any:
        return self._read()[index]

    def __iter__(self) -> Iterator[Alternative]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._read() == tuple(other)

    def __hash__(self) -> int:
        return hash(self._read())


def column(given: dict[str, Any], name: str) -> list[Any]:
    """A value for each token. One that is left out has None for all."""
    count = len(given["piece"])
    values: list[Any] = of_kind(list, given.get(name, [None] * count))
    if len(values) != count:
        raise ValueError(f"{name} is not as long as the other columns")
    return values


class TokenReader(Repairer):
    def alternatives(self, line: bytes) -> list[tuple[Alternative, ...]]:
        listed = self._or(list[Any](), NO_ALTERNATIVES, lambda: of_kind(list, json.loads(line)))
        return [self._or((), NO_ALTERNATIVES, self._top, {"top": each}) for each in listed]

    def _column(self, given: dict[str, Any], name: str) -> list[Any]:
        return self._or([None] * len(given["piece"]), f"some tokens lost their {name}", column, given, name)

    def _numbers(self, given: dict[str, Any], name: str) -> list[Any]:
        low, high = RANGES[name]
        kind = type(low)
        return [
            value if value is None or (type(value) is kind and low <= value <= high) else self._number(name, value)
            for value in self._column(given, name)
        ]

    def _pieces(self, given: list[Any]) -> list[bytes]:
        try:
            return list(map(str.encode, given))
        except (TypeError, UnicodeError):  # a part of a character, or damage
            pieces = [self._or(None, "some text could not be read", piece_in, each) for each in given]
        self.has_lost_text |= None in pieces
        return [piece or b"" for piece in pieces]

    def _tokens(self, given: dict[str, Any], top: bytes | None) -> list[Token]:
        pieces = self._pieces(of_kind(list, given["piece"]))
        ids = self._column(given, "id")
        if not set(map(type, ids)) <= {int, type(None)}:
            self.repairs["some tokens lost their ids"] = None
            ids = [each if type(each) is int else None for each in ids]
        numbers = [self._numbers(given, name) for name in RANGES]
        tops: Any = map(StoredAlternatives, repeat(top), range(len(pieces))) if top else repeat(())
        flags = [map(bool, self._column(given, name)) for name in FLAGS]
        return list(map(Token, ids, pieces, *numbers, tops, *flags))
