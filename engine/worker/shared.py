"""A loaded model that any thread may use, on its own stack, and that an interruption leaves in order."""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager

from gpt2_play.engine.errors import PlayError, Report, describe, quiet
from gpt2_play.engine.protocol.events import Answer, Generation, Progress
from gpt2_play.engine.protocol.requests import Query, Row
from gpt2_play.engine.protocol.steps import Controls, Steps

from .interface import Runner


@contextmanager
def as_play_errors() -> Iterator[None]:
    """What the system refuses is the user's to put right too."""
    try:
        yield
    except (OSError, MemoryError) as error:
        raise PlayError(describe(error)) from error
    except SystemError as error:  # which Numba makes of a ctrl+c that lands as a kernel hands back an array
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        raise


class SharedRunner:
    """Callers take turns a step at a time, so a long text does not hold up a short one."""

    def __init__(self, runner: Runner) -> None:
        self.info = runner.info
        self._runner: Runner | None = runner
        self._turn = threading.Lock()
        self._is_mid_step = False

    @property
    def runner(self) -> Runner:
        if self._runner is None:
            raise PlayError("This model is closed; load it again")
        return self._runner

    def generate(self, rows: Sequence[Row], report: Report = quiet) -> Generator[list[Generation], None, None]:
        return self._drive(lambda: self.runner.generate(dict(enumerate(rows)), Controls(), time.perf_counter()), report)

    def answer(self, query: Query[Answer], report: Report = quiet) -> Iterator[Answer]:
        for step in self._drive(lambda: self.runner.answer(query), report):
            yield from step

    def _drive(self, begin: Callable[[], Steps[Answer]], report: Report) -> Generator[list[Answer], None, None]:
        steps = begin()
        while (step := self._take_step(steps)) is not None:
            answers = []
            for event in step:
                if isinstance(event, Progress):
                    report(event.activity, event.done)
                else:
                    answers.append(event)
            yield answers

    def _take_step(self, steps: Steps[Answer]) -> Sequence[Answer | Progress] | None:
        with self._turn, as_play_errors():
            runner = self.runner
            if self._is_mid_step:  # a KeyboardInterrupt can land anywhere, with the caches half written
                runner.forget()
            self._is_mid_step = True
            step = next(steps, None)
            self._is_mid_step = False
            return step

    def forget(self) -> None:
        with self._turn:
            self.runner.forget()

    def close(self) -> None:
        with self._turn:
            runner, self._runner = self._runner, None
            if runner:
                runner.close()
