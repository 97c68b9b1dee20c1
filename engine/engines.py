"""The loaded models, and the steps that carry out any request on them."""

import gc
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from .errors import PlayError, Report
from .protocol import MAX_ROWS, DecodeMessage, EncodeMessage, Generate, Load, Loaded, Model, Options, Request
from .streams import Engine, Steering, Steps

if TYPE_CHECKING:
    from .local import LocalEngine

MODELS_KEPT = 2  # or as many as the last generation used


def load(model: Model, options: Options, report: Report) -> Engine:
    # Imported here so that the first paint waits for neither, and a server needs no Numba.
    if model.remote:
        from .remote.engine import RemoteEngine

        return RemoteEngine(model, options.server, report)
    report(f"Loading {model.label}", None)
    from .local import LocalEngine

    return LocalEngine(model, options, report)


def load_for_archives(model: Model, options: Options, report: Report) -> "LocalEngine":
    """Archives are made and opened on the CPU kernels, whatever else the machine has."""
    from .local import LocalEngine

    if model.remote:
        raise PlayError("Compression is unavailable on a server, as it needs all of the odds, the same to the last bit")
    return LocalEngine(model, Options(device="cpu", threads=options.threads, precision="archive"), report)


class Engines:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._loaded: dict[Model, Engine] = {}  # least recently used first
        self._loaded_at, self._kept = 0.0, MODELS_KEPT

    def _load(self, model: Model, report: Report) -> Engine:
        engine = load(model, self._options, report)
        self._loaded_at = time.perf_counter()
        return engine

    def get(self, models: Iterable[Model], report: Report) -> dict[Model, Engine]:
        wanted = dict.fromkeys(models)
        for model in wanted:
            self._loaded[model] = self._loaded.pop(model) if model in self._loaded else self._load(model, report)
        for model in list(self._loaded)[: -self._kept]:
            del self._loaded[model]
            gc.collect()  # an engine refers to itself, and holds hundreds of megabytes
        return {model: self._loaded[model] for model in wanted}

    def perform(self, request: Request, steering: Steering, report: Report, asked_at: float | None = None) -> Steps:
        if isinstance(request, Generate):
            yield from self._generate(request, steering, report, asked_at or time.perf_counter())
        elif isinstance(request, EncodeMessage | DecodeMessage):
            from .compression import messages

            yield from messages.answer(load_for_archives(request.model, self._options, report), request)
        elif isinstance(request, Load):
            if request.model in self._loaded and self._loaded[request.model].is_stale():
                self._loaded[request.model] = self._load(request.model, report)
            yield [Loaded(self.get([request.model], report)[request.model].info)]
        else:
            yield from self.get([request.model], report)[request.model].answer(request)

    def _generate(self, request: Generate, steering: Steering, report: Report, asked_at: float) -> Steps:
        """Each model takes its rows as one batch, and the models take turns."""
        if len(request.rows) > MAX_ROWS:
            raise PlayError(f"At most {MAX_ROWS} samples can be made at once")
        self._kept = max(MODELS_KEPT, len({row.model for row in request.rows}))
        engines = self.get((row.model for row in request.rows), report)
        asked_at = max(asked_at, self._loaded_at)  # loading is reported apart, whichever request it was for
        running = [
            engine.generate(
                {number: row for number, row in enumerate(request.rows) if row.model == model}, steering, asked_at
            )
            for model, engine in engines.items()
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
