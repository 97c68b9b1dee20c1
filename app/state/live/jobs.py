"""Requests to the worker, each with the function that handles its events."""

from collections.abc import Callable
from typing import Any

from gpt2_play.engine.protocol.events import Answer, Done, Event, Failed, Progress
from gpt2_play.engine.protocol.requests import Request
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.worker.thread import Job, Worker

Handler = Callable[[Event[Answer]], None]


class Jobs:
    """A channel has one job at a time: a new one cancels the old, whose events then never arrive."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._open: dict[str, Job] = {}
        self._handlers: dict[Job, tuple[str, Handler[Any]]] = {}
        self._progress: dict[Job, Progress] = {}

    def submit(
        self, channel: str, request: Request[Answer], handler: Handler[Answer], controls: Controls | None = None
    ) -> None:
        self.cancel(channel)
        job = self._open[channel] = self._worker.submit(request, controls)
        self._handlers[job] = channel, handler

    def cancel(self, channel: str) -> None:
        if job := self._open.pop(channel, None):
            self._worker.cancel(job)
            del self._handlers[job]
            self._progress.pop(job, None)

    def cancel_all(self) -> None:
        for channel in list(self._open):
            self.cancel(channel)

    def is_open(self, channel: str) -> bool:
        return channel in self._open

    @property
    def is_idle(self) -> bool:
        return not self._open

    @property
    def progress(self) -> Progress | None:
        return next(reversed(self._progress.values()), None)

    def deliver(self) -> bool:
        """Hand over what has happened since the last call. Returns whether anything has."""
        events = self._worker.drain()
        faults: list[Exception] = []
        for job, event in events:
            if job not in self._handlers:  # an earlier handler cancelled it
                continue
            channel, handler = self._handlers[job]
            self._progress.pop(job, None)
            if isinstance(event, Progress):
                self._progress[job] = event
            elif isinstance(event, Done | Failed):
                self.cancel(channel)
            try:
                handler(event)
            except Exception as fault:  # it ends this job, and the others still get their events
                self.cancel(channel)
                faults.append(fault)
        if faults:
            raise faults[0]
        return bool(events)

    def close(self) -> None:
        self._worker.close()
