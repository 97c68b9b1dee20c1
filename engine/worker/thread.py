"""The one background thread. It owns the models, and takes a step of each open job in turn."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpt2_play.engine.errors import Cancelled, NotDownloaded, describe
from gpt2_play.engine.protocol.events import Done, Event, Failed, Generated, Progress
from gpt2_play.engine.protocol.requests import Request
from gpt2_play.engine.protocol.steps import Controls, Steps

from .pool import ModelPool

CLOSING_SECONDS = 1.0  # a step that cannot be interrupted, such as compiling, is left to die with the process


@dataclass(eq=False)
class Job:
    request: Request[object]
    controls: Controls = field(default_factory=Controls)
    asked_at: float = field(default_factory=time.perf_counter)
    is_cancelled: bool = False


class Worker:
    """Any thread may call its methods, and none of them waits for the model."""

    def __init__(self, runners: ModelPool) -> None:
        self._pool = runners
        self._submitted: deque[Job] = deque()
        self._events: deque[tuple[Job, Event[object]]] = deque()
        self._wake = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(target=self._serve, name="worker", daemon=True)

    def submit(self, request: Request[object], controls: Controls | None = None) -> Job:
        job = Job(request, controls or Controls())
        self._submitted.append(job)
        self._wake.set()
        if self._thread.ident is None:
            self._thread.start()
        return job

    def cancel(self, job: Job) -> None:
        """From now on, `drain` gives nothing of this job."""
        job.is_cancelled = True
        self._wake.set()

    def drain(self) -> list[tuple[Job, Event[object]]]:
        events = (self._events.popleft() for _ in range(len(self._events)))
        return [(job, event) for job, event in events if not job.is_cancelled]

    def close(self) -> None:
        self._is_closed = True
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(CLOSING_SECONDS)

    def _serve(self) -> None:
        running: dict[Job, Steps[object]] = {}
        due: dict[Job, float] = {}  # when a paced job may take its next step
        while not self._is_closed:
            self._wake.clear()
            while self._submitted:
                job = self._submitted.popleft()
                running[job], due[job] = self._begin(job), 0.0
            for job in list(running):
                if job.is_cancelled:
                    del running[job], due[job]
                elif due[job] <= (now := time.perf_counter()):
                    events = self._step(running[job])
                    self._events.extend(zip(itertools.repeat(job), events))
                    if events and isinstance(events[-1], Done | Failed):
                        del running[job], due[job]
                    elif (pace := job.controls.pace) and any(isinstance(event, Generated) for event in events):
                        due[job] = now + 1 / pace
            pause = min(due.values()) - time.perf_counter() if due else None
            if (pause is None or pause > 0) and not self._is_closed:
                self._wake.wait(pause)

    def _begin(self, job: Job) -> Steps[object]:
        def report(activity: str, done: float | None) -> None:
            if job.is_cancelled or self._is_closed:
                raise Cancelled
            self._events.append((job, Progress(activity, done)))

        return self._pool.perform(job.request, job.controls, report, job.asked_at)

    def _step(self, steps: Steps[object]) -> Sequence[Event[object]]:
        try:
            return next(steps, [Done()])
        except BaseException as error:  # a panic in a Rust library is no Exception, and the app must live on
            return [Failed(describe(error), error.name if isinstance(error, NotDownloaded) else None)]
