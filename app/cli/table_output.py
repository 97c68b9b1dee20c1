"""Where a command's records go: to a file, down a pipe as CSV or JSON, or to a terminal in aligned columns."""

import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from gpt2_play.app import records as json_records
from gpt2_play.app.display import one_line
from gpt2_play.app.progress import ProgressLine, note
from gpt2_play.app.tables import cells
from gpt2_play.app.tables.reading import Table
from gpt2_play.app.tables.scores import Record
from gpt2_play.app.tables.writing import Format
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.storage import replacing

from . import terminal

Add = Callable[[list[Record]], object]

MEASURED_ROWS = 100  # from which the widths of columns are taken
NARROWEST = 12  # that a column of text is squeezed to
GAP = "  "
BAD_ROWS_NAMED = 100


def _shown(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, float) else one_line(cells.plain(value))


class _Aligned:
    def __init__(self, columns: Sequence[str], progress: ProgressLine) -> None:
        self._columns = columns
        self._progress = progress
        self._waiting: list[Record] = []
        self._widths: dict[str, int] = {}
        self._numeric: set[str] = set()

    def add(self, records: list[Record]) -> None:
        self._waiting += records
        if self._widths or len(self._waiting) >= MEASURED_ROWS:
            self.flush()

    def flush(self) -> None:
        if self._waiting and not self._widths:
            self._measure()
            self._waiting.insert(0, {column: column for column in self._columns})
        self._progress.clear()
        terminal.write("".join(map(self._line, self._waiting)))
        self._waiting = []

    def _measure(self) -> None:
        from rich.cells import cell_len

        least = {}
        for column in self._columns:
            values = [record[column] for record in self._waiting]
            self._widths[column] = max(cell_len(_shown(value)) for value in [column, *values])
            least[column] = max(NARROWEST, len(column))
            if all(value is None or type(value) in (int, float) for value in values):
                self._numeric.add(column)
        room = shutil.get_terminal_size().columns - len(GAP) * (len(self._columns) - 1)
        while sum(self._widths.values()) > room:
            loose = [name for name, width in self._widths.items() if width > least[name] and name not in self._numeric]
            if not loose:
                break
            widest = max(loose, key=self._widths.__getitem__)
            self._widths[widest] = min(self._widths[widest] - 1, room)

    def _line(self, record: Record) -> str:
        from rich.cells import cell_len, set_cell_size

        parts = []
        for column, width in self._widths.items():
            text = _shown(record[column])
            if column in self._numeric:
                parts.append(text.rjust(width))
            elif cell_len(text) > width:
                parts.append(set_cell_size(text, width - 1) + "…")
            else:
                parts.append(set_cell_size(text, width))
        return GAP.join(parts).rstrip() + "\n"


@contextmanager
def _json_list() -> Iterator[Add]:
    before = "["

    def add(records: list[Record]) -> None:
        nonlocal before
        for record in records:
            terminal.write(before + json_records.dumps(record))
            before = ",\n "

    try:
        yield add
    finally:
        if before != "[":
            terminal.write("]\n")


@contextmanager
def to_stdout(columns: Sequence[str], as_json: bool, progress: ProgressLine, seen: Sequence[str] = ()) -> Iterator[Add]:
    """Nothing is printed until there is a record. A terminal shows only the columns to be `seen`, if any are named."""
    if as_json:
        with _json_list() as add:
            yield add
    elif sys.stdout.isatty():
        aligned = _Aligned(seen or columns, progress)
        try:
            yield aligned.add
        finally:
            aligned.flush()
    else:
        csv = Format(",")
        heading = csv.heading(columns)

        def add_lines(records: list[Record]) -> None:
            nonlocal heading
            terminal.write(heading + csv.lines(records).decode())
            heading = ""

        yield add_lines


@contextmanager
def to_file(path: Path, columns: Sequence[str]) -> Iterator[Add]:
    chosen = Format.of(path)
    with replacing(path) as file:
        file.write(chosen.heading(columns).encode())
        yield lambda records: file.write(chosen.lines(records))


def check_destination(path: Path, source: Path | None) -> Path | None:
    """The file to write, or None for stdout."""
    if path == terminal.STDIO:
        return None
    Format.of(path)
    if path.is_dir():
        raise PlayError(f"{path} is a folder; name a file to write")
    if source and path.exists() and source.exists() and path.samefile(source):
        raise PlayError(f"{path} is the input; name another file to write")
    return path


def tell_renamed(renamed: Mapping[str, str]) -> None:
    for column, name in renamed.items():
        if name != column:
            note(f"The input's column {column} is called {name}, as the output has its own {column}")


class BadRows:
    """Each is named as it is met, and the command fails only when all the others are done."""

    def __init__(self, table: Table, progress: ProgressLine) -> None:
        self._table = table
        self._progress = progress
        self._lines: set[int] = set()

    def add(self, line: int, problem: str) -> None:
        if line not in self._lines and len(self._lines) < BAD_ROWS_NAMED:
            self._progress.clear()
            note(f"{self._table.name}, line {line}, is left out: {problem}")
        self._lines.add(line)

    def error(self, rows: int) -> PlayError | None:
        if not self._lines:
            return None
        named = f"; the first {BAD_ROWS_NAMED} are named above" if len(self._lines) > BAD_ROWS_NAMED else ""
        return PlayError(f"Left out {len(self._lines):,} of the {rows:,} rows{named}")
