"""The loaded models, and the steps that carry out any request on them."""

import gc
import time
from collections.abc import Iterable
from typing import cast

from gpt2_play.engine.errors import PlayError, Report
from gpt2_play.engine.protocol.events import Answer, Generation, Loaded
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.protocol.requests import MAX_ROWS, DecodeMessage, EncodeMessage, Generate, Load, Query, Request
from gpt2_play.engine.protocol.steps import Controls, Steps

from .interface import Runner

MODELS_KEPT = 2  # or as many as the last generation used


def load(model: ModelRef, options: Options, report: Report) -> Runner:
    # Imported here so that the first paint waits for neither, and a server needs no Numba.
    if model.remote:
        from gpt2_play.engine.remote.runner import RemoteRunner

        return RemoteRunner(model, options.server, report)
    report(f"Loading {model.label}", None)
    from .local import LocalRunner

    return LocalRunner(model, options, report)


class ModelPool:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._loaded: dict[ModelRef, Runner] = {}  # least recently used first
        self._loaded_at, self._kept = 0.0, MODELS_KEPT

    def _load(self, model: ModelRef, report: Report) -> Runner:
        runner = load(model, self._options, report)
        self._loaded_at = time.perf_counter()
        return runner

    def get(self, models: Iterable[ModelRef], report: Report) -> dict[ModelRef, Runner]:
        wanted = dict.fromkeys(models)
        for model in wanted:
            self._loaded[model] = self._loaded.pop(model) if model in self._loaded else self._load(model, report)
        for model in list(self._loaded)[: -self._kept]:
            del self._loaded[model]
            gc.collect()  # a runner refers to itself, and holds hundreds of megabytes
        return {model: self._loaded[model] for model in wanted}

    def perform(
        self, request: Request[Answer], controls: Controls, report: Report, asked_at: float | None = None
    ) -> Steps[Answer]:
        steps: Steps[object]
        if isinstance(request, Generate):
            steps = self._generate(request, controls, report, asked_at or time.perf_counter())
        elif isinstance(request, EncodeMessage | DecodeMessage):
            from gpt2_play.engine.compression import messages
            from gpt2_play.engine.compression.arithmetic_1 import model

            steps = messages.answer(model.load(request.model, self._options.threads, report), request)
        elif isinstance(request, Load):
            steps = self._load_afresh(request.model, report)
        else:
            assert isinstance(request, Query)
            steps = self.get([request.model], report)[request.model].answer(request)
        yield from cast(Steps[Answer], steps)

    def _load_afresh(self, model: ModelRef, report: Report) -> Steps[Loaded]:
        if model in self._loaded and self._loaded[model].is_stale():
            self._loaded[model] = self._load(model, report)
        yield [Loaded(self.get([model], report)[model].info)]

    def _generate(self, request: Generate, controls: Controls, report: Report, asked_at: float) -> Steps[Generation]:
        """Each model takes its rows as one batch, and the models take turns."""
        if len(request.rows) > MAX_ROWS:
            raise PlayError(f"At most {MAX_ROWS} samples can be made at once")
        self._kept = max(MODELS_KEPT, len({row.model for row in request.rows}))
        runners = self.get((row.model for row in request.rows), report)
        asked_at = max(asked_at, self._loaded_at)  # loading is reported apart, whichever request it was for
        running = [
            runner.generate(
                {number: row for number, row in enumerate(request.rows) if row.model == model}, controls, asked_at
            )
            for model, runner in runners.items()
        ]
        failures: list[PlayError] = []
        while running:
            for steps in list(running):
                try:
                    yield next(steps)
                except (StopIteration, PlayError) as ending:  # one model's fault does not stop the others
                    running.remove(steps)
                    failures += [ending] if isinstance(ending, PlayError) else []
        if failures:
            raise failures[0]
