"""From a cursor key to the frame that shows its answer, in the Inside tab at 140×40 and 900 tokens."""

import asyncio
import gc
import random
import statistics
import time

from contenders import own_home, passage, since
from frames import settle
from textual import events

import gpt2_play
from gpt2_play.__main__ import COLLECT_EVERY
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.files.session_store import Opened, SessionStore
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui.application import PlaygroundApp
from gpt2_play.engine.protocol.models import Options
from gpt2_play.engine.worker.pool import ModelPool
from gpt2_play.engine.worker.thread import Worker

PANELS = {"1": "Layers", "2": "Attention", "3": "Heads and MLPs"}
KEYS = 30


async def measure(prompt):
    playground = Playground(
        Worker(ModelPool(Options())), Opened(Session.new(prompt), SessionStore()), Presets(), Options()
    )
    app, drawn, inside = PlaygroundApp(playground), asyncio.Event(), playground.inside

    def display(screen, update):
        if update is not None:
            update.render_segments(app.console)  # as for a real terminal
            drawn.set()

    async with app.run_test(size=(140, 40)) as pilot:
        await settle(playground)
        await pilot.press("f6")
        app._display = display
        print(f"| Panel | Median, ms | Worst of {KEYS} |\n|---|---|---|")
        for key, name in PANELS.items():
            await pilot.press(key)
            await settle(playground)
            times = []
            for _ in range(KEYS):
                before, began = inside.scene, time.perf_counter()
                app.post_message(events.Key("left", None))
                while inside.scene is before or inside.scene.found is None:
                    drawn.clear()
                    await drawn.wait()
                times.append(since(began))
                await asyncio.sleep(0.05)
            print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} |")
    playground.close()


if __name__ == "__main__":
    gc.set_threshold(COLLECT_EVERY)  # as the command does
    with own_home():
        with gpt2_play.load("gpt2") as model:
            text = model.detokenize(passage(model, 900, random.Random(0)))
        asyncio.run(measure(text))
