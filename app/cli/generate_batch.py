"""`gpt2-play generate --prompts`: many prompts, and one flat record for each sample."""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from gpt2_play.api import Model, prompts_at_once
from gpt2_play.app import display
from gpt2_play.app.given_prompts import GivenPrompt
from gpt2_play.app.progress import ProgressLine, note
from gpt2_play.app.results import Result
from gpt2_play.app.tables import names, reading
from gpt2_play.app.tables.reading import Row, Table
from gpt2_play.app.tables.samples import Begun, SampleFile, SampleTable
from gpt2_play.app.tables.scores import Record
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.settings import Settings

from . import table_output

USUAL_COLUMNS = ("prompt", "messages", "text")
SEEN_ON_A_TERMINAL = ("item", "sample", "seed", "text")


def prompts_in(path: Path, name: str, column: str | None) -> Table:
    if column:
        return reading.of_columns(path, name, [column])
    if path.suffix.lower() not in (*reading.TABLE_ENDINGS, ".json"):
        return reading.of_lines(path, name, "prompt")
    for usual in USUAL_COLUMNS:
        try:
            return reading.of_columns(path, name, [usual])
        except PlayError:
            continue
    columns = names.listed(reading.of_columns(path, name, ()).columns)
    raise PlayError(f"{name} has no column called prompt; name a --column ({columns})")


class _Task(NamedTuple):
    item: int
    row: Row
    begun: Begun | None


@dataclass
class Batch:
    model: Model
    table: Table
    settings: Settings
    samples: int
    as_prompt: Callable[[Any], GivenPrompt]  # from a cell
    chat: Record  # how a cell is made into a chat, for the records to say
    notes: dict[str, Any]  # those that every prompt is given, by their keywords

    def __post_init__(self) -> None:
        info = self.model.info
        about = (
            {"model": info.model.name} | ({"variant": info.variant} if info.variant else {}) | self.chat | self.notes
        )
        self._records = SampleTable(self.table, self.table.wanted[0], self.settings, about)

    def _generate(self, tasks: list[_Task], settings: Settings) -> list[Result]:
        cells = [task.row.cells[self._records.column] for task in tasks]
        if not all(cells):
            raise PlayError("it has no prompt")
        return list(
            self.model.generate_many(
                map(self.as_prompt, cells), samples=self.samples, top=0, **self.notes, **asdict(settings)
            )
        )

    def _alone(self, task: _Task) -> Result | PlayError:
        try:
            return self._generate(
                [task], replace(self.settings, seed=task.begun.seed) if task.begun else self.settings
            )[0]
        except PlayError as error:
            return error

    def _together(self, tasks: list[_Task]) -> list[Result | PlayError]:
        """If one prompt is bad, or has a seed from an earlier run, each is tried alone."""
        if any(task.begun for task in tasks):
            return [self._alone(task) for task in tasks]
        try:
            return list(self._generate(tasks, self.settings))
        except PlayError:
            # If even this fails, the fault is the model's or its server's, and no row is to blame.
            self.model.generate(self.as_prompt("Hello"), **self.notes, **asdict(replace(self.settings, max_tokens=1)))
            return [self._alone(task) for task in tasks]

    def _tasks(self, begun: dict[int, Begun], bad_rows: table_output.BadRows) -> Iterator[_Task]:
        wanted = frozenset(range(self.samples))
        for item, row in enumerate(self.table.read()):
            if row.problem:
                bad_rows.add(row.line, row.problem)
            elif item not in begun or not wanted <= begun[item].samples:
                yield _Task(item, row, begun.get(item))

    def _new_records(self, tasks: list[_Task], bad_rows: table_output.BadRows) -> list[Record]:
        records = []
        for task, result in zip(tasks, self._together(tasks), strict=True):
            if isinstance(result, PlayError):
                bad_rows.add(task.row.line, str(result))
                continue
            known = task.begun.samples if task.begun else frozenset()
            records += [
                each for each in self._records.records(task.item, task.row, result) if each["sample"] not in known
            ]
        return records

    def _file(self, path: Path, force: bool) -> SampleFile:
        file = SampleFile(path, self._records)
        if path.exists() and not force:
            file.resume()
        if file.begun:
            note(f"Resuming {path}, which has samples of {display.counted(len(file.begun), 'prompt')}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()  # so that a bad path costs no run
        return file

    def run(self, output: Path | None, force: bool, as_json: bool, quiet: bool) -> None:
        rows = self.table.count()
        table_output.tell_renamed(self._records.renamed)
        file = self._file(output, force) if output else None
        seen = [self._records.renamed[self._records.column], *SEEN_ON_A_TERMINAL]
        began, samples, tokens = time.perf_counter(), 0, 0
        with (
            ProgressLine(quiet) as progress,
            nullcontext(file.add)
            if file
            else table_output.to_stdout(self._records.columns, as_json, progress, seen) as add,
        ):
            bad_rows = table_output.BadRows(self.table, progress)
            tasks = self._tasks(file.begun if file else {}, bad_rows)
            while together := list(islice(tasks, prompts_at_once(self.samples))):
                progress("Generating", together[0].item / rows)
                if records := self._new_records(together, bad_rows):
                    add(records)
                samples += len(records)
                tokens += sum(record["tokens"] for record in records)
        if not quiet:
            info, seconds = self.model.info, time.perf_counter() - began
            made = f"{display.counted(samples, 'sample')} · {display.counted(tokens, 'token')} in {seconds:.1f} s"
            note(f"{info.model.label} · {info.runs_on} · {made}")
        if failure := bad_rows.error(rows):
            raise failure
