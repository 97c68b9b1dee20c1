"""How long the playground takes to draw a move in a large session or a key in a long text, and to save."""

import argparse
import asyncio
import gc
import random
import statistics
import sys
import time
from contextlib import asynccontextmanager

from contenders import MANUAL, own_home, passage, since
from textual import events

import gpt2_play
from gpt2_play.__main__ import COLLECT_EVERY, SWITCH_EVERY
from gpt2_play.app.state.document.editing import BranchEditor
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.document.tree import Origin
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.files.session_store import Opened, SessionStore
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui.application import PlaygroundApp
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Alternative, Token
from gpt2_play.engine.worker.pool import ModelPool
from gpt2_play.engine.worker.thread import Worker

BRANCH_LENGTH = 50


def large_session(branches: int) -> Session:
    """Real text with made-up odds. Most branches leave the last one near its end, so the shown one is long."""
    model, chance, session = gpt2_play.load("gpt2"), random.Random(0), Session.new()
    tokenizer = model.runner.model.tokenizer
    editor, origin = BranchEditor(session.story), Origin(ModelRef(), tokenizer.fingerprint, Settings(seed=0))
    for _ in range(branches):
        at = max(len(session.story.tokens) - chance.randrange(1, 60), 1)
        for token in passage(model, BRANCH_LENGTH, chance):
            top = tuple(Alternative(other, tokenizer.pieces[other], -chance.random() * 9) for other in range(300, 310))
            editor.pick(at, Token(token, tokenizer.pieces[token], -chance.expovariate(0.4), 0.1, 3, 2.0, top), origin)
            at = len(session.story.tokens)
    return session


def long_story(characters: int, is_pasted: bool) -> Session:
    """One branch: generated, or all of it in the prompt."""
    text = (MANUAL * (characters // len(MANUAL) + 1))[:characters]
    session = Session.new(text if is_pasted else "Chapter one")
    if not is_pasted:
        tokenizer, story = gpt2_play.load("gpt2").runner.model.tokenizer, session.story
        origin = Origin(ModelRef(), tokenizer.fingerprint, Settings(seed=0))
        for token in tokenizer.encode(text):
            story.head = story.tree.add_token(
                story.head, Token(token, tokenizer.pieces[token], -2.0, 0.1, 3, 2.0), origin
            )
        story.sync()
    return session


async def settle(playground):
    await asyncio.sleep(0.1)
    while not playground.is_at_rest:
        await asyncio.sleep(0.05)


@asynccontextmanager
async def running(session):
    """The app, and an event that is set whenever it has drawn."""
    playground = Playground(Worker(ModelPool(Options())), Opened(session, SessionStore()), Presets(), Options())
    app, drawn = PlaygroundApp(playground), asyncio.Event()

    def display(screen, update):
        if update is not None:
            update.render_segments(app.console)  # as for a real terminal
            drawn.set()

    async with app.run_test(size=(140, 40)):
        await asyncio.sleep(3)
        app._display = display
        yield app, playground, drawn
    playground.close()


async def typing(session, name):
    """At ten keys a second, with the model loaded and the session saving."""
    async with running(session) as (app, playground, drawn):
        playground.autosave.note_change()
        playground.autosave.save_now()
        path = playground.autosave.store.path
        for place, share in {"top": 0.001, "middle": 0.5, "end": 1}.items():
            await app.run_action("command('edit')")
            manuscript = playground.desk.manuscript
            manuscript.select(int(share * len(manuscript.text)))
            app.changed()
            await asyncio.sleep(1)
            times, size = [], path.stat().st_size
            for letter in " and then the tide came in over the flats":
                await asyncio.sleep(0.1)
                began, length = time.perf_counter(), len(manuscript.text)
                app.post_message(events.Key("space" if letter == " " else letter, letter))
                while len(manuscript.text) == length:
                    drawn.clear()
                    await drawn.wait()
                times.append(since(began))
            saves = []
            for letter in "again":
                manuscript.write(letter)
                began = time.perf_counter()
                playground.autosave.store.save(session).result()
                saves.append(since(began))
            began = time.perf_counter()
            app.post_message(events.Key("escape", None))
            while not app.view.tokens.size:
                drawn.clear()
                await drawn.wait()
            figures = statistics.median(times), max(times), since(began), statistics.median(saves)
            print(
                f"| {name}, {place} |", *(f"{ms:.0f} ms |" for ms in figures), f"{path.stat().st_size - size:,} bytes |"
            )


async def moving(session):
    async with running(session) as (app, playground, drawn):
        print(f"{len(session.story.tree.nodes):,} nodes, {len(session.story.tokens):,} tokens on the shown branch")
        print("| From key to drawn | Median | Worst of 20 | With the new odds, median |\n|---|---|---|---|")
        moves = {"Cursor": ("TokenView", "left"), "Slider": ("#temperature", "right"), "Branch": ("TokenView", "]")}
        for name, (widget, key) in moves.items():
            app.query_one(widget).focus()
            times, with_odds = [], []
            for _ in range(20):
                await settle(playground)
                drawn.clear()
                began, odds = time.perf_counter(), playground.inspector.odds
                app.post_message(events.Key({"]": "right_square_bracket"}.get(key, key), None))
                await drawn.wait()
                times.append(since(began))
                while playground.inspector.odds is odds:
                    drawn.clear()
                    await drawn.wait()
                with_odds.append(since(began))
            figures = statistics.median(times), max(times), statistics.median(with_odds)
            print(f"| {name} |", *(f"{ms:.0f} ms |" for ms in figures))
        delays = []
        for _ in range(20):
            playground.keep_draft("message", str(len(delays)))
            began = time.perf_counter()
            saving, longest = playground.autosave.store.save(session), 0
            while not saving.done():
                await asyncio.sleep(0.001)
                longest, began = max(longest, since(began)), time.perf_counter()
            delays.append(longest)
        print(f"| Longest pause in an autosave | {statistics.median(delays):.0f} ms | {max(delays):.0f} ms | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--branches", type=int, default=200)
    parser.add_argument("--typing", type=int, metavar="CHARACTERS", help="time keys and saves in a text this long")
    given = parser.parse_args()
    gc.set_threshold(COLLECT_EVERY)  # as the command does
    sys.setswitchinterval(SWITCH_EVERY)
    with own_home():
        if given.typing:
            print("| Typing | Key to drawn, median | Worst | Leaving | A save | Added to the file |")
            print("|---" * 6 + "|")
            asyncio.run(typing(long_story(given.typing, is_pasted=False), "Generated text"))
            asyncio.run(typing(long_story(given.typing, is_pasted=True), "A pasted prompt"))
        else:
            asyncio.run(moving(large_session(given.branches)))
