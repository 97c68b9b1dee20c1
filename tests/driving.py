"""Driving the playground through Textual's pilot."""

import asyncio
import time
from contextlib import asynccontextmanager
from unittest import mock

import support
from textual import events

from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.files.session_store import Opened, SessionStore
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.state.live.resuming import resume
from gpt2_play.app.ui import input_queue
from gpt2_play.app.ui.application import PlaygroundApp
from gpt2_play.app.ui.keys import KEY_NAMES
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.worker.pool import ModelPool
from gpt2_play.engine.worker.thread import Worker

LONGEST_WAIT = 120  # seconds


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app, self.playground = pilot, pilot.app, pilot.app.playground

    @property
    def session(self):
        return self.playground.session

    @property
    def odds(self):
        return self.playground.inspector.odds

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    @property
    def notices(self):
        return " | ".join(notice.message for notice in self.app._notifications)

    async def until(self, condition):
        deadline = time.monotonic() + LONGEST_WAIT
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.005)

    async def take_input(self):
        """Wait until every key that was posted has acted."""
        queued = asyncio.Event()
        self.app.call_later(queued.set)
        await queued.wait()
        await self.until(lambda: self.app.input.is_idle)

    async def burst(self, *keys):
        """Keys that arrive all at once. What is not the name of a key is text.

        A key waits for a step however slow the machine is, where a person's would go ahead after two seconds.
        """
        with mock.patch.object(input_queue, "PATIENCE", LONGEST_WAIT):
            for key in keys:
                for each in [key] if key in KEY_NAMES or "+" in key else key:
                    self.app.post_message(events.Key(each, each if len(each) == 1 else None))
            await self.take_input()
        await self.settle()

    async def settle(self):
        await self.pilot.pause()
        await self.until(
            lambda: self.app.input.is_idle and self.playground.jobs.is_idle and not self.playground.inside.is_waiting
        )
        await self.pilot.pause()

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()

    async def command(self, name):
        await self.app.run_action(f"command('{name}')")
        await self.settle()

    async def answer(self, text):
        """Fill in the open dialog's field, and accept."""
        self.app.screen.query_one("Field").value = str(text)
        self.app.screen.query_one("Field").focus()
        await self.press("enter")

    async def to_text(self):
        self.app.view.tokens.focus()
        await self.settle()


@asynccontextmanager
async def playing(
    model="gpt2",
    size=(140, 40),
    prompt=None,
    opened=None,
    options=support.CPU,
    notifications=False,
    first_model=None,
    typed_at_once=(),
    resumes=False,
    **settings,
):
    if opened is None:
        opened = Opened(Session.new() if prompt is None else Session.new(prompt), SessionStore())
        opened.session.setup.settings = Settings(**{"max_tokens": 12, "seed": 1} | settings)
        opened.session.chat.setup.settings = opened.session.setup.settings
    playground = Playground(Worker(ModelPool(options)), opened, Presets(), options)
    try:
        opened.session.setup.model = model if isinstance(model, ModelRef) else ModelRef(str(model))
        if resumes:
            resume(playground)
        app = PlaygroundApp(playground, first_model)
        app.call_next(
            lambda: [app.post_message(events.Key(key, key if len(key) == 1 else None)) for key in typed_at_once]
        )
        async with app.run_test(size=size, notifications=notifications) as pilot:
            driver = Driver(pilot)
            await driver.until(lambda: playground.info or driver.notices)
            await driver.settle()
            yield driver
            for bug in app.bugs.values():
                raise bug
    finally:
        playground.close()
