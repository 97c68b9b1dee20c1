"""Tables of text, a row at a time: CSV, TSV, JSON Lines, or plain lines."""

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import MAX_PROMPT_BYTES

from . import cells, delimited, names
from .delimited import SPACES, Line

TABLE_ENDINGS = (".csv", ".tsv", ".jsonl", ".ndjson")
WORKBOOK_ENDINGS = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")
HEAD_LINES = 100  # the header is among these
MOST_COLUMNS = 16_384  # as in Excel
NOT_UTF_8 = re.compile("[\ud800-\udfff]")


class Row(NamedTuple):
    line: int
    cells: dict[str, Any]
    problem: str | None = None  # why it cannot be used


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    wanted: list[str]  # the columns that were asked for, as the table spells them
    read: Callable[[], Iterator[Row]]  # each call begins again

    def count(self) -> int:
        if not (count := sum(1 for _ in self.read())):
            raise PlayError(f"{self.name} has no rows")
        return count


def _lines(path: Path, name: str) -> Iterator[Line]:
    """Bytes that are not UTF-8 come as surrogates, so that they cost only their own row."""
    if path.suffix.lower() in WORKBOOK_ENDINGS:
        raise PlayError(f"{name} is not a text file; save it as CSV in UTF-8")
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, text in enumerate(iter(lambda: file.readline(MAX_PROMPT_BYTES + 1), ""), 1):
            if "\0" in text:
                raise PlayError(f"{name} holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")
            if len(text) > MAX_PROMPT_BYTES:
                raise PlayError(f"{name}, line {number}, is longer than the limit of {MAX_PROMPT_BYTES:,} characters")
            yield number, text


def _row(line: int, values: dict[str, Any]) -> Row:
    if any(NOT_UTF_8.search(cells.plain(value)) for value in values.values()):
        return Row(line, values, "it is not UTF-8; save the file as UTF-8")
    return Row(line, values)


def of_text(text: str) -> Table:
    return Table("The text", ["text"], ["text"], lambda: iter([_row(1, {"text": text})]))


def of_lines(path: Path, name: str, column: str) -> Table:
    def read() -> Iterator[Row]:
        return (_row(number, {column: text.strip()}) for number, text in _lines(path, name) if text.strip())

    return Table(name, [column], [column], read)


def of_columns(path: Path, name: str, wanted: Sequence[str]) -> Table:
    """With nothing `wanted`, the header is guessed."""
    head = list(islice((line for line in _lines(path, name) if line[1].strip()), HEAD_LINES))
    opening = head[0][1].lstrip() if head else ""
    ending = path.suffix.lower()
    if ending in (".jsonl", ".ndjson", ".json") or (opening.startswith("{") and ending not in TABLE_ENDINGS):
        return _of_json_lines(path, name, wanted, opening)
    header = delimited.find_header(head, wanted) if wanted else None
    return _of_delimited(path, name, wanted, header or delimited.guess_header(head, name))


def _check_width(columns: int, name: str) -> None:
    if columns > MOST_COLUMNS:
        raise PlayError(f"{name} has more than the limit of {MOST_COLUMNS:,} columns")


def _of_delimited(path: Path, name: str, wanted: Sequence[str], header: delimited.Header) -> Table:
    _check_width(len(header.names), name)
    if NOT_UTF_8.search("".join(header.names)):
        raise PlayError(f"{name} is not UTF-8 text (line {header.line}); save it as UTF-8")
    chosen = [names.choose(column, header.names, name) for column in wanted]
    columns = names.distinct(header.names)
    is_our_output = {"item", "logprob"} <= set(columns)  # whose spaces are meant, and whose guards are not text

    def read() -> Iterator[Row]:
        lines = (line for line in _lines(path, name) if line[0] >= header.line)
        for line, found, problem in islice(delimited.records(lines, header.separator), 1, None):
            values = [cells.unguarded(cell) if is_our_output else cell.strip(SPACES) for cell in found]
            values, extra = values[: len(columns)], values[len(columns) :]
            if any(extra) and not problem:
                problem = f"it has more cells than the header; put quotes around text that holds {header.separator!r}"
            if problem:
                yield Row(line, {}, problem)
            elif values != header.names:  # as where two files were joined
                yield _row(line, dict.fromkeys(columns, "") | dict(zip(columns, values, strict=False)))

    return Table(name, columns, chosen, read)


def _finite(number: str) -> float | None:
    return float(number) if math.isfinite(float(number)) else None


def _objects(path: Path, name: str) -> Iterator[Row]:
    for number, text in _lines(path, name):
        if not text.strip():
            continue
        try:
            value = json.loads(text, parse_float=_finite, parse_constant=_finite)
            row = _row(number, value) if isinstance(value, dict) else Row(number, {}, "it is not a JSON object")
        except (ValueError, RecursionError) as error:
            row = Row(number, {}, f"it is not valid JSON ({getattr(error, 'msg', 'it is nested too deeply')})")
        yield row


def _of_json_lines(path: Path, name: str, wanted: Sequence[str], opening: str) -> Table:
    columns: dict[str, None] = {}
    for row in _objects(path, name):
        columns |= dict.fromkeys(key for key in row.cells if not NOT_UTF_8.search(key))
        _check_width(len(columns), name)
    if opening.startswith("[") or not columns:
        raise PlayError(f'{name} is not JSON Lines: each line must be one whole object, such as {{"text": "Hi"}}')

    def read() -> Iterator[Row]:
        return (row._replace(cells=dict.fromkeys(columns) | row.cells) for row in _objects(path, name))

    return Table(name, list(columns), [names.choose(column, columns, name) for column in wanted], read)
