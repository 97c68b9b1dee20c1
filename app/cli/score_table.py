"""`gpt2-play score` on items that are each read by themselves."""

import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gpt2_play.api import Model
from gpt2_play.app import display
from gpt2_play.app.progress import ProgressLine, note
from gpt2_play.app.tables.scored_table import ScoredTable
from gpt2_play.engine.errors import PlayError

from . import table_output, terminal
from .options import ModelFlags


@dataclass
class _Tally:
    """How one model did."""

    name: str
    runs_on: str
    scored: int = 0
    wins: int = 0
    seconds: float = 0.0

    def share(self, first: str, second: str) -> str:
        pairs = display.counted(self.scored, "pair")
        return f"{first} is likelier than {second} in {self.wins:,} of {pairs} ({self.wins / self.scored:.1%})"

    def speed(self) -> str:
        return f"{self.name} · {self.runs_on} · {display.counted(self.scored, 'item')} in {self.seconds:.1f} s"


class _Scoring:
    def __init__(self, table: ScoredTable, how: dict[str, Any], progress: ProgressLine) -> None:
        self._table = table
        self._how = how
        self._progress = progress
        self.rows = table.table.count()
        self.bad_rows = table_output.BadRows(table.table, progress)
        self.tallies: list[_Tally] = []

    def run(self, model: Model, name: str, add: table_output.Add) -> None:
        tally = _Tally(name or model.info.model.label, model.info.runs_on)
        began = time.perf_counter()
        for number, row in enumerate(self._table.rows(partial(model.score_lazily, **self._how), name), 1):
            if row.problem and self.rows == 1:
                raise PlayError(f"{self._table.table.name} cannot be scored: {row.problem}")
            if row.problem:
                self.bad_rows.add(row.line, row.problem)
            else:
                add(row.records)
                tally.scored += 1
                tally.wins += bool(row.first_wins)
            self._progress(f"Scoring with {tally.name}", number / self.rows)
        self._progress.clear()
        tally.seconds = time.perf_counter() - began
        if not tally.scored:
            raise PlayError(f"No row of {self._table.table.name} could be scored")
        self.tallies.append(tally)


def score_table(
    model_flags: ModelFlags, table: ScoredTable, how: dict[str, Any], output: Path | None, as_json: bool, quiet: bool
) -> None:
    """`how` has the keywords of `Model.score`."""
    failure = None
    with ProgressLine(quiet) as progress:
        scoring = _Scoring(table, how, progress)
        table_output.tell_renamed(table.renamed)
        if output and as_json:
            note("--json does nothing with -o, as the file's ending says what to write")
        columns = table.columns
        with (
            table_output.to_file(output, columns)
            if output
            else table_output.to_stdout(columns, as_json, progress, table.brief_columns) as add
        ):
            try:
                for name in model_flags.names:
                    with model_flags.load(name, quiet) as model:
                        scoring.run(model, name, add)
            except PlayError as error:
                if not scoring.tallies:
                    raise
                failure = error  # what the models before it found is kept
    for tally in scoring.tallies:
        if table.is_pair:
            share = (f"{tally.name}: " if table.names_model else "") + tally.share(*table.texts)
            if output:
                terminal.write(display.one_line(share) + "\n")
            else:
                note(share)
        if not quiet:
            note(tally.speed())
    if failure := failure or scoring.bad_rows.error(scoring.rows):
        raise failure
