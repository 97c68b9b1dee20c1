"""Random use while the model loads and writes. STRESS_ACTIONS and STRESS_SEED make a longer or another run."""

import asyncio
import os
import random

from driving import playing
from textual import events

from gpt2_play.app.state.session_store import open_session
from gpt2_play.app.ui import keys
from gpt2_play.engine import engines
from gpt2_play.engine.local import LocalEngine
from gpt2_play.engine.protocol import Model

MOVES = ["tab", "shift+tab", "left", "right", "up", "down", "home", "end", "pageup", "pagedown", "enter", "escape"] * 3
KEYS = [key for name, command in keys.COMMANDS.items() if name != "quit" for key in command.keys.split(",") if key]
TYPED = [*"ab 1239[]\\é", "space", "backspace"]
PASTES = [
    "",
    "[/x] [b",
    "\x1b[2J\0\r\n",
    "你好 😀 שלום e\u0301",
    "word " * 300,
    "<|endoftext|>",
    "=" * 500,
    "\u2028\x0b\x85",
]
SIZES = [(80, 24), (140, 40), (20, 6), (300, 80), (60, 15), (1, 1)]


async def act(d, chance):
    app, roll = d.app, chance.random()
    if roll < 0.72:
        key = chance.choice(chance.choice([MOVES, KEYS, KEYS, TYPED]))
        app.post_message(events.Key(key, key if len(key) == 1 else None))
    elif roll < 0.8:
        await app.run_action(f"command('{chance.choice([name for name in keys.COMMANDS if name != 'quit'])}')")
    elif roll < 0.94:
        await d.pilot.click(
            offset=(chance.randrange(app.screen.size.width or 1), chance.randrange(app.screen.size.height or 1))
        )
    elif roll < 0.98:
        app.post_message(events.Paste(chance.choice(PASTES)))
    else:
        await d.pilot.resize_terminal(*chance.choice(SIZES))
    await asyncio.sleep(chance.choice([0, 0.002, 0.02]))


async def test_random_use_ends_in_a_session_that_reopens(tiny, monkeypatch):
    def load(model, options, report):  # whatever is picked, nothing is downloaded
        return LocalEngine(Model(str(tiny)), options, report)

    monkeypatch.setattr(engines, "load", load)
    monkeypatch.setattr(engines, "load_for_archives", load)
    chance = random.Random(int(os.environ.get("STRESS_SEED", 0)))
    async with playing(tiny, size=(100, 30), notifications=True, max_tokens=300, seed=None) as d:
        monkeypatch.setattr(d.app, "exit", lambda *_, **__: None)
        for _ in range(int(os.environ.get("STRESS_ACTIONS", 400))):
            await act(d, chance)
            assert d.app.is_running and "Error:" not in d.notices
        handled = asyncio.Event()  # keys that are still queued would reach an app that is shutting down
        d.app.call_later(handled.set)
        await handled.wait()
        await d.pilot.pause()
        d.playground.jobs.cancel_all()
        d.playground.autosave.note_change()
    reopened = open_session(d.playground.autosave.store.path).session
    assert [branch.text() for branch in reopened.branches] == [branch.text() for branch in d.session.branches]
