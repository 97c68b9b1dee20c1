"""Random use, also while the model loads and writes. After every action the session is saved, read back and compared.

STRESS_ACTIONS and STRESS_SEED make a longer or another run.
"""

import asyncio
import contextlib
import os
import random
import shutil
from dataclasses import replace

import pytest
from driving import playing
from textual import events
from textual.app import App

from gpt2_play.app.state.files.session_store import open_session, read_session
from gpt2_play.app.state.lessons import reading
from gpt2_play.app.state.lessons.walk import StepStore
from gpt2_play.app.ui import keys
from gpt2_play.app.ui.actions import teaching
from gpt2_play.engine.checkpoints import inventory
from gpt2_play.engine.compression.arithmetic_1 import model as archive_model
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.worker import pool
from gpt2_play.engine.worker.local import LocalRunner

ACTIONS, SEED = int(os.environ.get("STRESS_ACTIONS", 300)), int(os.environ.get("STRESS_SEED", 0))
ACTIONS_A_SITTING = 100  # after which the playground is closed and opened again
LENGTH = 8  # tokens of a run, as the session is read back so often
TABS = ("play", "compare", "chat", "score")
COMMANDS = [name for name in keys.COMMANDS if name != "quit"]
KEYS = [key for name in COMMANDS for key in keys.COMMANDS[name].keys.split(",") if key]
MOVES = ["tab", "shift+tab", "left", "right", "up", "down", "home", "end", "pageup", "pagedown", "enter", "escape"]
TYPED = [*"ab 1239[]\\éxu", "space", "backspace", "ctrl+u", "ctrl+w", "ctrl+s"]
PASTES = ["", "[/x] [b", "\x1b[2J\0\r\n", "你好 😀 שלום e\u0301", "word " * 30, "<|endoftext|>", "\u2028\x0b\x85"]
SIZES = [(80, 24), (140, 40), (20, 6), (60, 15), (1, 1)]
WRITING = [
    "space a b enter backspace delete escape",
    "ctrl+w a ctrl+z ctrl+y ctrl+g a",
    "ctrl+shift+right shift+down ctrl+x ctrl+end ctrl+v ctrl+r",
    "é ctrl+n 1 ctrl+z ctrl+z",
]
# Single keys seldom get to the end of a dialog, so these are typed as one burst, with the focus in the text.
PHRASES = [
    *(f"t {move} x escape" for move in ("home", "down", "end", "up")),
    *(f"{move} {key}" for move in ("home", "left", "end") for key in ("x", "2", "ctrl+r", "i h i enter", "ctrl+n 1")),
    *(
        "n a b tab c ctrl+s",
        "n f7 backspace ctrl+s ctrl+t",
        "n a escape",
        "g c escape",
        "r ctrl+g end r",
        "ctrl+n ctrl+n left 2",
    ),
    *("slash e enter", "slash a down down enter x", "B a enter", "b b", "t up B b enter enter", "t down b x u enter"),
    *("ctrl+p n a m e space t h enter a enter", "ctrl+p s e s s i o n s enter f2 b enter escape"),
    *("ctrl+p s e s s i o n s enter f8 tab enter", "ctrl+p t r a s h enter f8 f8 escape"),
    *("u", "u", "u u", "U", "U", "p", "C", "ctrl+t ctrl+t", "ctrl+g", "left_square_bracket"),
    *("e a b ctrl+s", "e f7 backspace ctrl+s", "e a b escape", "shift+tab f7 backspace", "shift+tab a b c"),
    *(
        "ctrl+f a b tab b a ctrl+s",
        "ctrl+f a ctrl+s escape",
        "ctrl+f shift+tab 1 . 2 enter",
        "ctrl+f shift+tab 7 enter",
    ),
    *(f"{move} e {keys}" for move in ("home", "left", "up", "end") for keys in WRITING),
    *("shift+tab a b tab k", "home e a escape end left x", "home e a escape left left 2", "home e a escape end left b"),
    *("f12", "f12 f12", "ctrl+l end enter ctrl+g", "ctrl+g tab tab tab tab tab tab left left"),
    *("f9 o f f space n o n e space 1 space 5 enter", "f9 s t r e n g t h space 0 space 2 enter"),
]
PHRASES += [
    *(
        "number_sign up down left",
        "number_sign ctrl+g pageup",
        "ctrl+s a tab space enter enter",
        "ctrl+p s l i d enter end",
    ),
    *("ctrl+p e x p o r t enter enter enter", "ctrl+p p r o s e space a l enter enter enter"),
    *("ctrl+p s a v e space a s enter a tab b ctrl+s", "f9 c f g space 2 , t o p - k space 5 enter"),
]
LESSON_PHRASES = [
    *("pagedown", "pagedown pagedown", "pageup", "pagedown escape", "pagedown a b pageup", "pagedown ctrl+g pagedown"),
    *(
        "ctrl+p s t e p s enter up enter",
        "ctrl+p h a n d o u t enter enter enter",
        "ctrl+p s a v e space a s enter enter",
    ),
]
LESSON = """
settings: {max_tokens: 8, ignore_eos: true}
steps:
  - {prompt: abc, view: tokens, slider: cfg, settings: {cfg: 2}}
  - {generate: true, note: "[b]`x`"}
  - {sweep: "top-k 5, top-p 0.5"}
  - {panel: trace, other: abd, against: z, head: 1.1}
  - {panel: parts, target: two tokens, head: 99.mlp}
"""
INSIDE_PHRASES = [
    *(f"{panel} {move}" for panel in "12345" for move in ("left left", "home right", "up", "shift+down shift+left")),
    *("3 space", "2 L", "4 space f12", "enter down enter", "a e enter", "a z z enter", "w w", "tab down right tab"),
    *("6 6 backspace q enter", "6 q enter right", "4 escape 4", "ctrl+g left", "x", "u", "s", "ctrl+r", "i h i enter"),
]
# These are typed in the message box.
CHAT_PHRASES = [
    *("h i enter", "a enter b enter c enter", "a enter b enter escape", "up enter", "up up down a", "ctrl+n a enter"),
    *("f4 down enter", "f4 f8 escape", "f4 f8 tab enter", "f4 f8 tab f8 f8 escape", "f4 f2 a enter enter", "f4 ctrl+n"),
    *(f"a enter f4 {then} escape" for then in ("f8", "down enter b enter")),
    *(f"ctrl+p s y s t e m enter {typed} ctrl+s" for typed in ("a b", "f7 c", "f7 backspace")),
    *(f"shift+tab {move} {key}" for move in ("up", "up up", "home") for key in ("y", "Y", "x", "o", "e a ctrl+s")),
    *(f"f9 enter {then}" for then in ("p", "ctrl+t p", "f4 a enter", "f2", "t home x escape", "e a ctrl+s p", "minus")),
    *("ctrl+d", "ctrl+d left 2", "ctrl+d ctrl+d", "pageup", "ctrl+r", "ctrl+p t h i n k enter", "shift+tab up f6"),
    "ctrl+p r e s t o r e space d enter enter",
]


def press(app, *pressed):
    for key in pressed:
        app.post_message(events.Key(key, " " if key == "space" else key if len(key) == 1 else None))


async def act(d, chance):
    app, roll = d.app, chance.random()
    d.playground.set_pace(chance.choice([None, 30]))  # at a pace, the next actions come in mid-stream
    for branch in (*d.session.branches, *(each.branch for each in d.session.conversations)):
        branch.setup.settings = replace(branch.setup.settings, max_tokens=LENGTH)
    if roll < 0.12 and len(app.screen_stack) == 1:
        await app.go_to("chat")
        app.view.enter()
        press(app, *chance.choice(CHAT_PHRASES).split())
    elif roll < 0.46:
        if len(app.screen_stack) > 1:
            press(app, "escape")
        else:
            await app.go_to(chance.choice(TABS[:3]))
            looks_inside = chance.random() < 0.3
            if looks_inside:
                await app.go_to("inside")
            app.view.tokens.focus()
            press(app, *chance.choice(INSIDE_PHRASES if looks_inside else PHRASES).split())
    elif roll < 0.8:
        press(app, chance.choice(chance.choice([MOVES, KEYS, TYPED])))
    elif roll < 0.89:
        await app.run_action(f"command('{chance.choice(COMMANDS)}')")
    elif roll < 0.95:
        width, height = app.screen.size
        await d.pilot.click(offset=(chance.randrange(width or 1), chance.randrange(height or 1)))
    elif roll < 0.99:
        app.post_message(events.Paste(chance.choice(PASTES)))
    else:
        await d.pilot.resize_terminal(*chance.choice(SIZES))
    await d.take_input()
    await asyncio.sleep(chance.choice([0, 0, 0.002, 0.02]))


def contents(session):
    """Every word that a person can get to, and where each tab stands."""

    def spelt(nodes):
        return [(node.role, node.piece, node.bookmark) for node in nodes]

    trees = session.trees.values()
    return {
        "branches": [(spelt(branch.nodes), branch.setup.settings) for branch in session.branches],
        "trees": [[(lead, spelt(run)) for lead, run in tree.outline()] for tree in trees],
        "deleted": [[tree.text_from(node) for node in tree.deleted] for tree in trees],
        "authors": [
            [token.id for at, token in enumerate(branch.tokens) if not branch.is_typed(at)]
            for branch in session.branches
        ],
        "conversations": [
            (each.title, each.is_deleted, each.waiting, each.branch.tree.notes, each.branch.setup.settings)
            for each in session.conversations
        ],
        "chats": [spelt(each.branch.nodes) for each in session.conversations],
        "open": session.conversation.key,
        "drafts": session.drafts,
        "name and notes": (session.name, session.story.tree.notes),
    }


def assert_reopens(playground, copy):
    store = playground.autosave.store
    store.save(playground.session).result()
    if isinstance(store, StepStore) and not store.path.exists():  # nothing was typed in a lesson's step
        return
    reopened = open_session(shutil.copyfile(store.path, copy))
    reopened.store.close()
    assert reopened.notice is None
    assert contents(reopened.session) == contents(playground.session)


async def shown_in_each_tab(d):
    await d.pilot.resize_terminal(100, 30)
    while len(d.app.screen_stack) > 1:
        await d.press("escape")
    if d.app.walk.lesson:
        await d.command("leave_lesson")
    await d.command("stop")
    await d.command("finish_writing")
    shown = {}
    for tab in TABS[:3]:
        await d.command(tab)
        views = [view for view in d.app.view.query("TokenView") if view.parent.display or tab == "chat"]
        shown[tab] = [view.passage.text() for view in views], d.app.view.query_one("Editor").text
    return shown


@pytest.fixture
def only_tiny(tiny, monkeypatch):
    """Whatever is picked, nothing is downloaded."""

    load_for_archives = archive_model.load
    monkeypatch.setenv("VISUAL", "sed -i.old -e s/a/an/ -e s/^/So/")
    monkeypatch.setattr(App, "suspend", lambda app: contextlib.nullcontext())

    def load(model, options, report):
        return LocalRunner(ModelRef(str(tiny)), options, report)

    monkeypatch.setattr(pool, "load", load)
    monkeypatch.setattr(inventory, "look_up", lambda name: inventory.Cost(1, None))
    monkeypatch.setattr(
        archive_model, "load", lambda model, threads, report: load_for_archives(ModelRef(str(tiny)), threads, report)
    )


@pytest.mark.usefixtures("only_tiny")
async def test_whatever_is_done_every_tab_shows_the_same_after_reopening(tiny, tmp_path):
    chance, opened, shown = random.Random(SEED), None, None
    for _ in range(ACTIONS // ACTIONS_A_SITTING):
        async with playing(tiny, size=(100, 30), opened=opened, notifications=True, seed=None) as d:
            assert shown is None or await shown_in_each_tab(d) == shown
            if len(d.session.story.tree.nodes) > 1000:
                await d.command("new_session")
            for _ in range(ACTIONS_A_SITTING):
                await act(d, chance)
                for bug in d.app.bugs.values():
                    raise bug  # for its traceback
                assert d.app.is_running and "Error:" not in d.notices
                assert_reopens(d.playground, tmp_path / "copy.json")
            shown = await shown_in_each_tab(d)
        opened = open_session(d.playground.autosave.store.path)
    async with playing(tiny, opened=opened) as d:
        assert await shown_in_each_tab(d) == shown


@pytest.mark.usefixtures("only_tiny")
async def test_whatever_is_done_in_a_lesson_ones_own_session_stays_as_it_was(tiny, tmp_path):
    chance, path = random.Random(SEED), tmp_path / "lesson.yaml"
    path.write_text(LESSON)
    own = open_session(tmp_path / "own.json")  # which is in no list, so nothing here renames or deletes it
    async with playing(tiny, size=(80, 24), opened=own, notifications=True) as d:
        await d.press("ctrl+t")
        before = contents(d.session)
        for _ in range(ACTIONS // 4):
            if d.app.walk.lesson is None:
                lesson = reading.read(path, d.playground.presets)
                await teaching.show_step(d.app, lesson, chance.randrange(len(lesson.steps)))
                before = before or contents(read_session(own.store.path))
            if chance.random() < 0.3:
                press(d.app, "escape", *chance.choice(LESSON_PHRASES).split())
                await d.take_input()
            else:
                await act(d, chance)
            for bug in d.app.bugs.values():
                raise bug
            assert d.app.is_running and "Error:" not in d.notices
            assert_reopens(d.playground, tmp_path / "copy.json")
            if d.playground.autosave.store.path == own.store.path:  # the lesson was left, and other keys followed
                before = None
            else:
                assert before in (None, contents(read_session(own.store.path)))
