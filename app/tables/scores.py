"""The scores of an item as flat rows: one for the item, or one for each of its words or tokens."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from gpt2_play.app import display, html
from gpt2_play.engine.analysis.offsets import Offsets
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import ItemScored
from gpt2_play.engine.protocol.prompts import MAX_PROMPT_BYTES
from gpt2_play.engine.protocol.requests import Item
from gpt2_play.engine.protocol.tokens import Token

Unit = Literal["item", "word", "token"]
Record = dict[str, Any]

PLACE = ("index", "text", "start", "end")
COLUMNS: dict[str, tuple[str, ...]] = {
    "item": ("logprob", "bits", "tokens"),
    "word": (*PLACE, "logprob", "bits", "bits_word_end", "tokens"),
    "token": (*PLACE, "logprob", "bits", "token_id", "rank", "entropy"),
}
ITEMS_DRAWN = 50
ITEMS_AT_ONCE = 512  # enough to find items of like length to share passes


def _is_unspaced(character: str) -> bool:
    """Chinese and Japanese put no spaces between words. Korean, whose letters are as wide, does."""
    return unicodedata.east_asian_width(character) in "WF" and "HANGUL" not in unicodedata.name(character, "")


def as_read(text: object, context: object) -> Item:
    """The space between a context and its item goes with the item, as it does with any word."""
    if not isinstance(text, str) or not isinstance(context, str):
        raise PlayError(f"it is {type(context if isinstance(text, str) else text).__name__}, and not text")
    if not text.strip():
        raise PlayError("it has no text")
    if len(text) + len(context) > MAX_PROMPT_BYTES:
        raise PlayError(f"it is longer than the limit of {MAX_PROMPT_BYTES:,} characters")
    before = context.rstrip(" ")
    gap = context[len(before) :]
    if before and not gap:
        is_parted = before[-1].isspace() or text[0].isspace()
        gap = "" if is_parted or (_is_unspaced(before[-1]) and _is_unspaced(text[0])) else " "
    return Item(gap + text, before)


def _cost(logprob: float | None) -> Record:
    return {"logprob": logprob, "bits": None if logprob is None else display.bits(logprob)}


def _total(tokens: Sequence[Token]) -> float | None:
    known = [token.logprob for token in tokens if token.logprob is not None]
    return math.fsum(known) if len(known) == len(tokens) else None


@dataclass(frozen=True)
class ScoredItem:
    text: str
    read: Item
    scored: ItemScored

    @property
    def problem(self) -> str | None:
        return self.scored.problem

    def rows(self, by: Unit) -> list[Record]:
        """Each has the keys of `COLUMNS[by]`."""
        if by == "item":
            tokens = self.scored.tokens
            counted = tokens[1:] if tokens[0].logprob is None else tokens  # with no start token, the first has no odds
            return [_cost(_total(counted)) | {"tokens": len(counted)}]
        offsets = Offsets(self.read.text, [token.piece for token in self.scored.tokens])
        return self._words(offsets) if by == "word" else self._tokens(offsets)

    def _place(self, index: int, start: int, end: int) -> Record:
        gap = len(self.read.text) - len(self.text)
        start, end = max(start - gap, 0), max(end - gap, 0)
        return {"index": index, "text": self.text[start:end], "start": start, "end": end}

    def _tokens(self, offsets: Offsets) -> list[Record]:
        rows = []
        for index, token in enumerate(self.scored.tokens):
            place = self._place(index, offsets.cuts[index], offsets.cuts[index + 1])
            more = {"token_id": token.id, "rank": token.rank, "entropy": token.entropy}
            rows.append(place | _cost(token.logprob) | more)
        return rows

    def _words(self, offsets: Offsets) -> list[Record]:
        rows = []
        boundaries = self.scored.boundaries
        for index, (start, end, tokens) in enumerate(offsets.words()):
            logprob = _total(self.scored.tokens[tokens.start : tokens.stop])
            bits_word_end = None
            if logprob is not None and boundaries:
                moved = logprob - (boundaries[tokens.start] or 0) + (boundaries[tokens.stop] or 0)
                bits_word_end = display.bits(min(moved, 0))
            more = {"bits_word_end": bits_word_end, "tokens": len(tokens)}
            rows.append(self._place(index, start, end) | _cost(logprob) | more)
        return rows


class Scores(list[Record]):
    """Flat rows, which pandas takes as they are. A notebook draws their items, tinted."""

    _drawn: Sequence[tuple[int, ScoredItem]] = ()
    _count = 0

    @classmethod
    def of(cls, items: Iterable[ScoredItem], by: Unit) -> "Scores":
        """An item that could not be scored has one row, with no numbers and an `error`."""
        scores = cls()
        drawn: list[tuple[int, ScoredItem]] = []
        for number, item in enumerate(items):
            scores._count += 1
            if item.problem:
                nothing = dict.fromkeys(COLUMNS[by])
                scores.append({"item": number, "text": None} | nothing | {"text": item.text, "error": item.problem})
                continue
            scores += [
                {"item": number, **({"text": item.text} if by == "item" else {}), **row} for row in item.rows(by)
            ]
            if len(drawn) < ITEMS_DRAWN:
                drawn.append((number, item))
        scores._drawn = drawn
        return scores

    def _repr_html_(self) -> str:
        passages = []
        for number, item in self._drawn:
            (whole,) = item.rows("item")
            caption = f"item {number}" + ("" if whole["bits"] is None else f" · {whole['bits']:.1f} bits")
            passages.append(html.passage(caption, item.read.context, item.scored.tokens))
        is_part = len(passages) < self._count
        return html.card(passages, f"{len(passages)} of {self._count:,} items are drawn." if is_part else "")


def scored_items(
    items: Iterable[tuple[str, str]], score: Callable[[tuple[Item, ...]], Iterable[ItemScored]]
) -> Iterator[ScoredItem]:
    """Pairs of a text and its context, in their order. `score` is given some at a time, and answers in any order."""
    pending = iter(items)
    while chunk := list(islice(pending, ITEMS_AT_ONCE)):
        readable: dict[int, Item] = {}
        scored: dict[int, ItemScored] = {}
        for place, (text, context) in enumerate(chunk):
            try:
                readable[place] = as_read(text, context)
            except PlayError as error:
                scored[place] = ItemScored(place, problem=str(error))
        places = list(readable)
        for event in score(tuple(readable.values())):
            scored[places[event.place]] = event
        for place, (text, _) in enumerate(chunk):
            yield ScoredItem(text, readable.get(place, Item("")), scored[place])
