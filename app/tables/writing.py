"""Flat records as the lines of a CSV, TSV or JSON Lines file."""

import csv
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpt2_play.engine.errors import PlayError

from . import cells
from .scores import Record

SEPARATORS = {".csv": ",", ".tsv": "\t", ".jsonl": None, ".ndjson": None}
LONGEST_HEADER = 2**20


@dataclass(frozen=True)
class Format:
    separator: str | None  # None: JSON Lines

    @classmethod
    def of(cls, path: Path) -> "Format":
        if path.suffix.lower() not in SEPARATORS:
            raise PlayError(f"The name {path} must end in .csv, .tsv or .jsonl, to say what to write")
        return cls(SEPARATORS[path.suffix.lower()])

    def heading(self, columns: Sequence[str]) -> str:
        return self.line(dict(zip(columns, columns, strict=True))) if self.separator else ""

    def line(self, record: Record) -> str:
        if not self.separator:
            return json.dumps(record, allow_nan=False) + "\n"
        return self.separator.join(cells.quoted(cells.guarded(value)) for value in record.values()) + "\n"

    def lines(self, records: Iterable[Record]) -> bytes:
        return "".join(map(self.line, records)).encode()

    def columns_of(self, path: Path) -> list[str]:
        """Those of a file that is there already, or none if it is not a table of this kind."""
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            first = file.readline(LONGEST_HEADER)
        try:
            return next(csv.reader([first], delimiter=self.separator)) if self.separator else list(json.loads(first))
        except (csv.Error, ValueError, TypeError, RecursionError):
            return []
