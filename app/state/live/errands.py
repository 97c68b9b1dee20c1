"""Work that takes several requests, one after another, written as a generator that yields each of them."""

from collections.abc import Callable, Generator
from typing import Any, TypeVar

from gpt2_play.engine.errors import PlayError, Report
from gpt2_play.engine.protocol.events import Answer, Done, Event, Failed, Progress
from gpt2_play.engine.protocol.requests import Request
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.worker.pool import ModelPool

from .jobs import Jobs

Result = TypeVar("Result")
Errand = Generator[Request[Any], list[Any], Result]


def answers(request: Request[Answer]) -> Errand[list[Answer]]:
    """A request that fails raises a `PlayError` here."""
    return (yield request)


def run(jobs: Jobs, channel: str, errand: Errand[None]) -> None:
    """It goes as far as it can at once, and on from there whenever `jobs` delivers."""

    def go_on(resume: Callable[[], Request[Any]]) -> None:
        try:
            request = resume()
        except StopIteration:
            return
        answered: list[Any] = []

        def handle(event: Event[Any]) -> None:
            if isinstance(event, Done):
                go_on(lambda: errand.send(answered))
            elif isinstance(event, Failed):
                go_on(lambda: errand.throw(PlayError(event.message)))
            elif not isinstance(event, Progress):
                answered.append(event)

        jobs.submit(channel, request, handle)

    go_on(errand.__next__)


def finish(pool: ModelPool, errand: Errand[Result], report: Report) -> Result:
    """All of it on this thread, for a command that has no screen to keep alive."""
    try:
        request = next(errand)
        while True:
            try:
                events = [event for step in pool.perform(request, Controls(), report) for event in step]
            except PlayError as error:
                request = errand.throw(error)
            else:
                request = errand.send([event for event in events if not isinstance(event, Progress)])
    except StopIteration as ending:
        result: Result = ending.value
        return result
