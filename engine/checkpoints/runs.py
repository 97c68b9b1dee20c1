"""The folder of a run of transformers' Trainer, which holds a `checkpoint-N` for some of its steps."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpt2_play.engine.errors import PlayError, describe
from gpt2_play.engine.sources import Sources
from gpt2_play.engine.storage import read_json
from gpt2_play.engine.transformer.checkpoint import Checkpoint

CHECKPOINT = re.compile(r"checkpoint-([0-9]{1,18})")
STATE = "trainer_state.json"  # which the Trainer writes last


def step_of(folder: Path) -> int | None:
    if numbered := CHECKPOINT.fullmatch(folder.name):
        return int(numbered[1])
    with suppress(PlayError):
        state = read_json(folder / STATE)
        # A run that keeps track of its best checkpoint may have ended with that, and not with its last.
        if type(step := state.get("global_step")) is int and not state.get("best_model_checkpoint"):
            return step
    return None


def read_latest(run: Path, sources: Sources, read: Callable[[Path, Sources], Checkpoint]) -> Checkpoint | None:
    """The last checkpoint that is complete, as the newest may still be being written. None if this is no run."""
    folders = [each for each in sources.matching(run, "checkpoint-*") if CHECKPOINT.fullmatch(each.name)]
    folders.sort(key=lambda folder: step_of(folder) or 0, reverse=True)
    finished = sources.matching(run, f"checkpoint-*/{STATE}")
    problems: dict[str, str] = {}
    # A loop of one's own may name its folders so too, and writes no state.
    for folder in sorted(folders, key=lambda folder: folder / STATE not in finished):
        try:
            read(folder, sources.trial())
        except (PlayError, OSError) as error:
            problems[folder.name] = describe(error)
            continue
        checkpoint = read(folder, sources)
        if folder == folders[0]:
            return checkpoint
        cause = problems.get(folders[0].name, f"it has no {STATE} yet")
        note = f"{folder.name} is used, as {folders[0].name} is not complete: {cause}"
        return replace(checkpoint, notes=(*checkpoint.notes, note))
    for name, problem in problems.items():
        raise PlayError(f"none of its checkpoints opens. {name}: {problem}")
    return None
