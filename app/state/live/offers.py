"""The models that can be opened, with what each would cost. The disk and the hub are asked in the background."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from gpt2_play.engine.backends.machine import free_memory
from gpt2_play.engine.checkpoints import hub, inventory
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.catalogue import PINS, SUGGESTIONS, Suggestion, source
from gpt2_play.engine.protocol.models import ModelRef

from .playground import Playground

Result = TypeVar("Result")

SERVER, RECENT, ON_DISK = "On the server", "Recent", "Also on this disk"


@dataclass(frozen=True)
class Offer:
    model: ModelRef
    group: str = ""
    about: str = ""
    parameters: int | None = None
    memory: int | None = None  # bytes, roughly
    download: int | None = None  # bytes; 0 for a model that is on this disk, and None where that is not known
    is_gated: bool = False
    is_looked_up: bool = False  # so the hub has confirmed the download

    @property
    def is_from_hub(self) -> bool:
        return not self.model.remote and hub.is_hub_name(self.model.name)


def _in_background(work: Callable[[], Result]) -> Future[Result]:
    """Not on the worker, which may be busy for minutes, and not on an executor, which quitting would wait for."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="offers", daemon=True).start()
    return future


def _is_downloaded(name: str) -> bool:
    try:
        return hub.downloaded(name) is not None
    except (PlayError, OSError, ValueError):  # half of a name, or a damaged copy: looking it up says which
        return False


class Offers:
    def __init__(self, playground: Playground) -> None:
        self._playground = playground
        self.free_memory = free_memory()
        self.survey = _in_background(lambda: {each.name: each for each in inventory.on_disk()})
        self._look_ups: dict[str, Future[inventory.Cost]] = {}

    @property
    def current(self) -> ModelRef:
        model = self._playground.active.setup.model
        info = self._playground.info
        return info.model if model.remote and info else model  # which has its name, if that was left to the server

    def listed(self) -> list[Offer]:
        """Each model once, in the order of the groups."""
        suggested = [self._suggested(each) for group in SUGGESTIONS.values() for each in group]
        names = {offer.model.name for offer in suggested}
        recent = [Offer(model, RECENT) for model in self._recent() if model.name not in names or model.tokenizer]
        names |= {offer.model.name for offer in recent}
        stored = [Offer(ModelRef(name), ON_DISK) for name in self._on_disk() if name not in names]
        return [self.with_cost(offer) for offer in (*self._served(), *recent, *suggested, *stored)]

    def _on_disk(self) -> dict[str, inventory.Stored]:
        return self.survey.result() if self.survey.done() and not self.survey.exception() else {}

    def _suggested(self, suggestion: Suggestion) -> Offer:
        group = next(group for group, listed in SUGGESTIONS.items() if suggestion in listed)
        return Offer(
            ModelRef(suggestion.name),
            group,
            suggestion.about,
            suggestion.parameters,
            memory=suggestion.parameters * inventory.BYTES_A_WEIGHT,
            download=suggestion.download if self.survey.done() else None,
            is_gated=suggestion.is_gated,
        )

    def _recent(self) -> list[ModelRef]:
        """Picking one is the agreement that a model from a session's file waits for."""
        in_use = [branch.setup.model for branch in self._playground.session.branches]
        models = dict.fromkeys([*in_use, *self._playground.preferences.recent])
        return [replace(model, may_download=True) for model in models if not model.remote]

    def _served(self) -> list[Offer]:
        """A server's models are known once one of them has loaded."""
        server = self._playground.options.server
        if not server:
            return []
        names = dict.fromkeys(name for info in self._playground.infos.values() for name in info.served)
        return [Offer(ModelRef(name, remote=True), SERVER, server) for name in names or [""]]

    def with_cost(self, offer: Offer) -> Offer:
        if offer.model.remote:
            return offer
        if not offer.is_from_hub:
            return replace(offer, download=0) if os.path.lexists(offer.model.name) else offer
        if stored := self._on_disk().get(offer.model.name):
            memory = stored.parameters and stored.parameters * inventory.BYTES_A_WEIGHT
            return replace(offer, download=0, memory=offer.memory or memory)
        # The survey lists a model under only one of its names. It has also done the slow import that this needs.
        if offer.download is None and self.survey.done() and _is_downloaded(offer.model.name):
            return replace(offer, download=0)
        looked_up = self._look_ups.get(offer.model.name)
        if looked_up and looked_up.done() and not looked_up.exception():
            cost = looked_up.result()
            return replace(offer, download=cost.download, memory=offer.memory or cost.memory, is_looked_up=True)
        return offer

    def needs_look_up(self, offer: Offer) -> bool:
        """Whether opening it would start a download of which the person has not seen the exact size."""
        return offer.is_from_hub and not offer.is_looked_up and not _is_downloaded(offer.model.name)

    def look_up(self, offer: Offer) -> Future[inventory.Cost]:
        name = offer.model.name
        if not self.is_looking_up(offer):
            self._look_ups[name] = _in_background(partial(inventory.look_up, name))
        return self._look_ups[name]

    def is_looking_up(self, offer: Offer) -> bool:
        return offer.model.name in self._look_ups and not self._look_ups[offer.model.name].done()

    def fits(self, offer: Offer) -> bool:
        return offer.memory is None or offer.memory <= self.free_memory

    def largest_that_fits(self, like: Offer) -> Offer | None:
        """Of the suggestions, and for the same purpose if any such fits."""
        fitting = [offer for offer in self.listed() if offer.group in SUGGESTIONS and self.fits(offer)]
        return max(fitting, key=lambda offer: (offer.group == like.group, offer.memory), default=None)


def full_name(model: ModelRef) -> str:
    """With the hub's own name for a short one."""
    if model.remote:
        return model.label
    return source(model.name).repository if model.name in PINS else model.name
