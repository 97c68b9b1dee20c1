"""Samples of many prompts as flat records, and a file of them that a later run can go on with."""

import csv
import json
import math
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gpt2_play.app.results import Result
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import Edits
from gpt2_play.engine.protocol.prompts import MAX_PROMPT_BYTES
from gpt2_play.engine.protocol.settings import MAX_SEED, Settings

from . import cells, names
from .reading import Row, Table
from .scores import Record
from .writing import Format

MADE = ("item", "sample", "seed", "text", "finish", "tokens", "logprob")


def _flat(value: object) -> object:
    return cells.plain(value or None) if isinstance(value, tuple) else value


@dataclass
class SampleTable:
    table: Table
    column: str  # that of the prompts
    settings: Settings
    about: Record  # what else decides the samples: the model, and how a chat is set up

    def __post_init__(self) -> None:
        left_out = {"seed", *self.settings.idle, *(() if self.settings.edits else Edits._fields)}
        settings = {name: _flat(value) for name, value in asdict(self.settings).items() if name not in left_out}
        self.job = self.about | settings
        self.renamed = names.beside(self.table.columns, [*MADE, *self.job])
        self.columns = [*self.renamed.values(), *MADE, *self.job]

    def records(self, item: int, row: Row, result: Result) -> list[Record]:
        given = {name: row.cells[column] for column, name in self.renamed.items()}
        records = []
        for number, sample in enumerate(result.samples):
            known = [token.logprob for token in sample.tokens if token.logprob is not None]
            logprob = math.fsum(known) if len(known) == len(sample.tokens) else None
            made = (item, number, sample.seed, sample.text, sample.finish, len(sample.tokens), logprob)
            records.append(given | dict(zip(MADE, made, strict=True)) | self.job)
        return records


class Begun(NamedTuple):
    """A prompt that has samples already."""

    prompt_hash: int
    seed: int  # that of sample 0
    samples: frozenset[int]


class SampleFile:
    """Records are only ever added, and are on the disk before more are made."""

    def __init__(self, path: Path, samples: SampleTable) -> None:
        self._path = path
        self._samples = samples
        self._format = Format.of(path)
        self._whole_bytes = 0  # up to the end of the last whole record
        self.begun: dict[int, Begun] = {}  # by item

    def _refusal(self, reason: str) -> PlayError:
        return PlayError(f"{self._path} cannot be resumed, as {reason}; name another file, or replace it with --force")

    def resume(self) -> None:
        """Find what an earlier run made, and make sure that it was this same job."""
        with self._path.open("rb") as file:
            for record in self._stored(file):
                self._take(record)
        unmatched = dict(self.begun)
        for item, row in enumerate(self._samples.table.read()):
            begun = unmatched.pop(item, None)
            if begun and begun.prompt_hash != hash(cells.plain(row.cells.get(self._samples.column))):
                raise self._refusal(f"the prompt on line {row.line} is not the one that it has")
        if unmatched:
            raise self._refusal("it has more prompts than the input")

    def _stored(self, file: BinaryIO) -> Iterator[Record]:
        """A last record that was cut off is left out."""
        lines = (line.decode("utf-8-sig") for line in file if line.endswith(b"\n"))
        columns = self._samples.columns
        if self._format.columns_of(self._path) != columns and not self._is_torn_at_once(file):
            raise self._refusal("it has other columns")
        try:
            if self._format.separator:
                csv.field_size_limit(16 * MAX_PROMPT_BYTES)
                rows = csv.reader(lines, delimiter=self._format.separator, strict=True)
                next(rows, None)
                stored = (dict(zip(columns, map(cells.unguarded, row), strict=True)) for row in rows if row)
            else:
                stored = (json.loads(line) for line in lines if line.strip())
            for record in stored:
                self._whole_bytes = file.tell()
                yield record
        except (csv.Error, ValueError, RecursionError) as error:
            if not isinstance(error, csv.Error) or file.read(1):  # if not, it ends inside a quoted cell
                raise self._refusal("it is damaged") from error

    def _is_torn_at_once(self, file: BinaryIO) -> bool:
        """Whether the file has only a part of the line that we would begin it with."""
        columns = self._samples.columns
        start = (self._format.heading(columns) or "{" + json.dumps(columns[0]) + ": ").encode()
        first = file.readline()
        file.seek(0)
        if first.endswith(b"\n"):
            return False
        return start.startswith(first) or (first.startswith(start) and not self._format.columns_of(self._path))

    def _take(self, record: Record) -> None:
        samples = self._samples
        try:
            item, sample, seed = (int(record[key]) for key in ("item", "sample", "seed"))
            prompt = cells.plain(record[samples.renamed[samples.column]])
            differing = [key for key, value in samples.job.items() if cells.plain(record[key]) != cells.plain(value)]
        except (KeyError, TypeError, ValueError) as error:
            raise self._refusal("it is damaged") from error
        first_seed = (seed - sample) % (MAX_SEED + 1)
        if samples.settings.seed not in (None, first_seed):
            differing.append("seed")
        if differing:
            raise self._refusal(f"it was made with another {differing[0]}")
        earlier = self.begun[item].samples if item in self.begun else frozenset()
        self.begun[item] = Begun(hash(prompt), first_seed, earlier | {sample})

    def add(self, records: list[Record]) -> None:
        """What was there before is replaced only now, unless it was resumed."""
        heading = b"" if self._whole_bytes else self._format.heading(self._samples.columns).encode()
        content = heading + self._format.lines(records)
        with self._path.open("ab") as file:
            file.truncate(self._whole_bytes)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        self._whole_bytes += len(content)
