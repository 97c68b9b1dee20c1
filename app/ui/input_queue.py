"""Keys, pastes and clicks, handed over one at a time.

Textual gives an event to whatever has the focus when it arrives, and every widget works through a queue of its own.
So in a burst, a key can overtake the one that would have opened a dialog or moved the focus for it. Here each event
waits until the one before it has had all its effects.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Awaitable, Callable

from textual import events
from textual.app import App
from textual.dom import DOMNode
from textual.errors import NoWidget

PATIENCE = 2.0  # seconds that input waits for the model
FRAME_PATIENCE = 2.0
POLL = 0.002
MOST_ROUNDS = 8


async def _caught_up(node: DOMNode, post: Callable[[Callable[[], None]], bool]) -> None:
    """Wait until a node has run a callback, or has gone."""
    done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    if node.is_attached and post(lambda: done.set_result(None)):
        ends = [done] if isinstance(node, App) else [done, node.task]  # only under test has the app a task of its own
        await asyncio.wait(ends, timeout=FRAME_PATIENCE, return_when=asyncio.FIRST_COMPLETED)


class InputQueue:
    def __init__(
        self,
        app: App[None],
        deliver: Callable[[events.Event], Awaitable[None]],
        needs_model: Callable[[events.Event], bool],
        is_urgent: Callable[[events.Event], bool],
    ) -> None:
        """An event that `needs_model` waits until it does not, unless one that `is_urgent` has come behind it."""
        self._app = app
        self._deliver = deliver
        self._needs_model = needs_model
        self._is_urgent = is_urgent
        self._waiting: deque[events.Event] = deque()
        self._has_input = asyncio.Event()
        self._is_out_of_patience = False

    @staticmethod
    def takes(event: events.Event) -> bool:
        return isinstance(event, events.InputEvent | events.Paste) and not event.is_forwarded

    @property
    def is_idle(self) -> bool:
        return not self._has_input.is_set()

    def put(self, event: events.Event) -> None:
        self._waiting.append(event)
        self._has_input.set()

    async def serve(self) -> None:
        while await self._has_input.wait():
            while self._waiting:
                await self._wait_for_model()
                await self._hand_over(self._waiting.popleft())
            self._has_input.clear()

    async def _wait_for_model(self) -> None:
        """A model that is slow, or is still downloading, holds up one key and not every key."""
        deadline = time.monotonic() + PATIENCE
        while self._needs_model(self._waiting[0]):
            self._is_out_of_patience |= time.monotonic() > deadline
            if self._is_out_of_patience or any(map(self._is_urgent, self._waiting)):
                return
            await asyncio.sleep(POLL)
        self._is_out_of_patience = False

    def _focus(self) -> DOMNode:
        return self._app.focused or self._app.screen

    async def _hand_over(self, event: events.Event) -> None:
        app = self._app
        focus = self._focus()
        app.call_later(self._deliver, event)
        await _caught_up(app, app.call_later)
        if isinstance(event, events.MouseMove):
            return
        await self._follow_up(self._target(event) or focus)  # at whose end, the event's binding has run
        for _ in range(MOST_ROUNDS):
            await self._follow_up(focus)  # the messages that this sent, such as a field's Submitted
            if self._focus() is focus:
                break
            await _caught_up(app.screen, app.screen.call_after_refresh)  # the tab key and the mouse go by the layout
            focus = self._focus()

    def _target(self, event: events.Event) -> DOMNode | None:
        if isinstance(event, events.MouseEvent):
            with contextlib.suppress(NoWidget):
                return self._app.get_widget_at(event.x, event.y)[0]
        return None

    async def _follow_up(self, start: DOMNode) -> None:
        """Go behind whatever is bubbling from a widget to the app."""
        for node in dict.fromkeys([*start.ancestors_with_self, self._app]):  # a widget that has gone has no ancestors
            await _caught_up(node, node.call_later)
