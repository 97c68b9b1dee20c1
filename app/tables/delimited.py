"""CSV and TSV as people save them: with any separator, a title above the header, and quotes that are only text."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import MAX_PROMPT_BYTES

from .names import same_name

Line = tuple[int, str]  # its number, from 1, and its text with the new line

SEPARATORS = ",\t;|"
UNSPLIT = "\x1f"  # the separator of a table of one column, whose commas are its text's
SPACES = " \t\xa0"


class Record(NamedTuple):
    line: int
    cells: list[str]
    problem: str | None = None

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def _parse(lines: Iterable[str], separator: str) -> list[str]:
    return next(csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True))


def _typed(number: int, text: str, separator: str) -> Record:
    """A line that is not proper CSV, as `"Hello," she said.` is not."""
    spaced_quote = rf'" +(?={re.escape(separator)}|$)'
    try:
        return Record(number, _parse([re.sub(spaced_quote, '"', text)], separator))
    except csv.Error:
        cells = text.removesuffix("\n").split(separator)
    is_balanced = all(cell.count('"') % 2 == 0 for cell in cells)
    return Record(number, cells, None if is_balanced else "it has a quote that is not closed")


def records(lines: Iterable[Line], separator: str) -> Iterator[Record]:
    """A cell may span lines. If its quote is never closed, those after the first are read again as rows."""
    csv.field_size_limit(MAX_PROMPT_BYTES)
    unread, again = iter(lines), deque[Line]()

    def taking(taken: list[Line]) -> Iterator[str]:
        yield taken[0][1]
        while line := again.popleft() if again else next(unread, None):
            taken.append(line)
            yield line[1]

    while first := again.popleft() if again else next(unread, None):
        taken = [first]
        try:
            record = Record(first[0], _parse(taking(taken), separator))
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            record = _typed(*first, separator)
        if record.filled:
            yield record


def _header(record: Record, separator: str) -> Header:
    names = [cell.strip() for cell in record.cells]
    if len(names) == 1:
        return Header(record.line, UNSPLIT, names)
    while not names[-1]:
        names.pop()
    return Header(record.line, separator, names)


def _naming(head: list[Record], wanted: Sequence[str]) -> Record | None:
    def has_all(record: Record) -> bool:
        return all(any(same_name(name, cell) for cell in record.cells) for name in wanted)

    for record, following in zip(head, [*head[1:], None], strict=False):
        is_title = following and has_all(following) and following.filled > record.filled
        if has_all(record) and not is_title:
            return record
    return None


def find_header(head: Sequence[Line], wanted: Sequence[str]) -> Header | None:
    """The first of these lines that names every wanted column."""
    found = []
    for separator in SEPARATORS:
        if record := _naming(list(records(head, separator)), wanted):
            found.append((len(record.cells), _header(record, separator)))
    return max(found, key=lambda pair: pair[0])[1] if found else None


def guess_header(head: Sequence[Line], name: str) -> Header:
    """For a table of unknown columns: the first full row, under the separator that splits nearly all rows alike."""
    guesses = []
    for separator in SEPARATORS:
        rows = list(records(head, separator))
        if not rows:
            continue
        ((width, alike),) = Counter(len(row.cells) for row in rows).most_common(1)
        full = [row for row in rows if len(row.cells) == width]
        first = next((row for row in full if row.filled > width // 2), full[0])
        guesses.append(((width > 1 and 2 * alike > len(rows), alike), _header(first, separator)))
    if not guesses:
        raise PlayError(f"{name} has no rows")
    return max(guesses, key=lambda pair: pair[0])[1]
