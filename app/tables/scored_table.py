"""A table's rows with their scores beside them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import tee
from typing import NamedTuple, Protocol

from . import names
from .reading import Row, Table
from .scores import COLUMNS, Record, ScoredItem, Unit


class Scorer(Protocol):
    def __call__(self, items: Iterable[tuple[str, str]], by: Unit) -> Iterator[ScoredItem]: ...


class ScoredRow(NamedTuple):
    line: int
    records: list[Record]
    problem: str | None = None
    first_wins: bool | None = None  # of a minimal pair


@dataclass
class ScoredTable:
    table: Table
    texts: Sequence[str]  # the column to score, or the two of a minimal pair
    context: str | None
    by: Unit
    names_model: bool  # as there are several
    keeps_input: bool = True

    def __post_init__(self) -> None:
        self._added = [*["model"] * self.names_model, "item", *self._score_columns()]
        self.renamed = names.beside(self.table.columns if self.keeps_input else (), self._added)
        self.columns = [*self.renamed.values(), *self._added]

    @property
    def brief_columns(self) -> list[str]:
        """For a terminal, where an item's whole text beside each of its words would crowd them out."""
        whole_texts = {self.renamed.get(column or "") for column in (*self.texts, self.context)}
        return [column for column in self.columns if self.by == "item" or column not in whole_texts]

    @property
    def is_pair(self) -> bool:
        return len(self.texts) == 2

    def _score_columns(self) -> list[str]:
        if not self.is_pair:
            return list(COLUMNS[self.by])
        if self.by != "item":
            return ["column", *COLUMNS[self.by]]
        both = [f"{score}_{column}" for column in self.texts for score in ("logprob", "bits")]
        return [*both, "difference", "first_wins"]

    def _items(self, rows: Iterable[Row]) -> Iterator[tuple[str, str]]:
        """A bad row has empty ones, so that the scorer never reads far ahead of what is written."""
        for row in rows:
            context = row.cells.get(self.context) if self.context else None
            for column in self.texts:
                text = None if row.problem else row.cells[column]
                yield "" if text is None else text, "" if context is None else context

    def rows(self, score: Scorer, model: str) -> Iterator[ScoredRow]:
        ahead, behind = tee(self.table.read())
        scored = score(self._items(ahead), self.by)
        for number, row in enumerate(behind):
            items = [next(scored) for _ in self.texts]
            if problem := row.problem or self._problem(items):
                yield ScoredRow(row.line, [], problem)
                continue
            given = {name: row.cells[column] for column, name in self.renamed.items()}
            if self.names_model:
                given["model"] = model
            pair = self._pair(items) if self.is_pair else {}
            scores = [pair] if pair and self.by == "item" else self._parts(items)
            yield ScoredRow(
                row.line, [given | {"item": number} | each for each in scores], None, pair.get("first_wins")
            )

    def _problem(self, items: list[ScoredItem]) -> str | None:
        for column, item in zip(self.texts, items, strict=True):
            if item.problem:
                return f"in {column}, {item.problem}" if len(self.table.columns) > 1 else item.problem
        return None

    def _pair(self, items: list[ScoredItem]) -> Record:
        record: Record = {}
        for column, item in zip(self.texts, items, strict=True):
            (whole,) = item.rows("item")
            record |= {f"{score}_{column}": whole[score] for score in ("logprob", "bits")}
        first, second = (record[f"logprob_{column}"] for column in self.texts)
        return record | {"difference": first - second, "first_wins": first > second}

    def _parts(self, items: list[ScoredItem]) -> list[Record]:
        if not self.is_pair:
            return items[0].rows(self.by)
        pairs = zip(self.texts, items, strict=True)
        return [{"column": column} | part for column, item in pairs for part in item.rows(self.by)]
