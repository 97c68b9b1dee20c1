"""No route through the playground loses a word, and keys act in the order in which they were typed."""

import os
import shlex
import time
from pathlib import Path

import pytest
import support
from driving import playing
from textual import events
from textual._xterm_parser import XTermParser

from gpt2_play.app.state.document.session import EXAMPLE_PROMPT, Session
from gpt2_play.app.state.files import autosave, session_store
from gpt2_play.app.state.files.session_store import SessionStore, open_latest, open_session
from gpt2_play.app.state.live import writing
from gpt2_play.app.ui import escape_key
from gpt2_play.engine.checkpoints import hub, inventory
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.worker import pool

PARAGRAPH = "It rained all day, and nobody came."


@pytest.fixture
def loaded_once(monkeypatch):
    monkeypatch.setattr(pool, "load", lambda model, options, report: support.engine(model.name))


def relaunched():
    opened = open_latest()
    assert opened.notice is None
    return opened


def texts(session):
    return [branch.text() for branch in session.branches]


ROUTES = {
    "text in an empty chat": ("f4 shift+tab i hi enter", lambda session: session.chat.text().startswith(" hi")),
    "undo to what another tab deleted": (
        "f3 ctrl+t ctrl+t tab f2 tab t down x escape f3 tab u",
        lambda session: all(len(column.nodes) > 1 for column in session.columns[1:]),
    ),
    "typing on a deleted prompt": (
        "abc f3 tab t end x escape f2 def ctrl+t",
        lambda session: session.prompt == f"{EXAMPLE_PROMPT}def" and len(session.story.nodes) == 2,
    ),
    "redo of what another tab deleted": (
        "f3 ctrl+t tab p tab u f3 tab x f2 tab U",
        lambda session: len(session.story.nodes) == 2,
    ),
    "editing an empty story": ("ctrl+u tab e Rain. ctrl+s", lambda session: session.story.text() == "Rain."),
    "editing with no prompt left": ("tab t x escape e Rain. ctrl+s", lambda session: session.story.text() == "Rain."),
    "a prompt that is replaced": (
        "abc f7 Hi",
        lambda session: session.story.tree.root.live_children[1].text == f"{EXAMPLE_PROMPT}abc",
    ),
    "a message": ("f4 hello enter", lambda session: session.chat.nodes[1].text == "hello"),
    "a sweep": ("f9 seeds enter", lambda session: len(session.columns) == 4 and session.prompt == EXAMPLE_PROMPT),
    "a system prompt from the palette": (
        "ctrl+p chat,sys ctrl+u system enter Be. ctrl+s hi enter",
        lambda session: (session.chat.tree.notes.pinned, session.chat.nodes[1].text) == ("Be.", "hi"),
    ),
    "a preset": (
        "ctrl+s mine enter x",
        lambda session: (session.setup.preset, session.prompt[-4:]) == ("mine", "sawx"),
    ),
    "a proposal": ("ctrl+n 2 tab left x", lambda session: len(session.story.nodes) > 10 and session.story.tree.deleted),
}


@pytest.mark.usefixtures("loaded_once")
@pytest.mark.parametrize("route", ROUTES)
async def test_keys_in_one_burst_act_in_order_and_the_session_reopens(route):
    pressed, is_right = ROUTES[route]
    async with playing(ignore_eos=True) as d:
        await d.burst(*pressed.split())
    assert texts(session := relaunched().session) == texts(d.session) and is_right(session)


async def test_keys_at_the_first_paint_wait_for_the_model(monkeypatch):
    def slowly(model, options, report):
        time.sleep(0.3)
        return support.engine(model.name)

    monkeypatch.setattr(pool, "load", slowly)
    async with playing(typed_at_once=["ctrl+t", "ctrl+t", "ctrl+t"]) as d:
        assert len(d.session.story.nodes) == 4
    async with playing(typed_at_once=["ctrl+g"]) as d:
        assert len(d.session.story.nodes) == 13


@pytest.mark.parametrize(
    ("chunks", "expected"),
    [
        (["\x1bu\x1b[A"], "escape u up"),
        (["\x1b", "x\x1b\x1bOQ"], "escape x escape f2"),
        (["\x1b\t\x1b\x07\x1b1"], "escape tab escape ctrl+g escape 1"),
        (["\x1b\r\x1bb\x1b", "[Z"], "alt+enter ctrl+left shift+tab"),
        (["\x1b[200~a\x1bu\x1b[2", "01~\x1bu"], "a\x1bu escape u"),
    ],
)
def test_escape_is_told_from_alt(chunks, expected):
    parser = escape_key.Parser()
    parsed = [event for chunk in chunks for event in parser.feed(chunk)]
    assert [event.text if isinstance(event, events.Paste) else event.key for event in parsed] == expected.split()
    assert "escape" not in [event.key for event in XTermParser().feed("\x1bu\x1b[A")], "Textual does this itself now"


@pytest.mark.usefixtures("loaded_once")
async def test_the_command_of_a_run_from_an_empty_prompt(cli):
    async with playing(ignore_eos=True) as d:
        await d.press("ctrl+u", "ctrl+g", "tab", "C")
    assert cli(*shlex.split(d.app.clipboard)[1:]).out.decode() == d.session.story.text() != ""


@pytest.mark.usefixtures("loaded_once")
async def test_deleted_text_is_counted_restored_after_a_restart_and_erased_only_when_asked_twice():
    async with playing(max_tokens=40) as d:
        await d.press("ctrl+g", "tab", "end")
        whole = d.session.story.text()
        await d.press("delete")
        assert f"Deleted {len(whole.removeprefix(EXAMPLE_PROMPT).split())} words" in d.notices
    async with playing(opened=relaunched()) as d:
        assert d.session.story.text() == EXAMPLE_PROMPT
        await d.burst("ctrl+p", "restore deleted", "enter", "enter")
        assert d.session.story.text() == whole
        await d.burst("tab", "end", "x", "ctrl+p", "restore", "enter", "x")
        assert d.session.story.tree.deleted
        await d.press("x")
    assert not any(b'"tokens"' in path.read_bytes() for path in d.playground.autosave.store.path.parent.iterdir())


@pytest.mark.usefixtures("loaded_once")
async def test_what_was_typed_and_not_accepted_is_back_after_a_restart():
    async with playing() as d:
        await d.burst("f3", "tab", "e", PARAGRAPH, "escape", "f2", "tab", "i", "own words", "escape")
        await d.burst("f4", "unsent", "ctrl+p", "settings")
        await d.burst("enter", "tab", "tab", "tab", "tab", "not this")
        await d.pilot.click(offset=(0, 0))
    async with playing(opened=relaunched()) as d:
        await d.press("f4")
        assert "unsent" in d.screen
        await d.command("settings")
        assert "not this" in d.screen and d.session.setup.settings.negative == ""
        await d.burst("escape", "f2", "tab", "i")
        assert "own words" in d.screen
        await d.burst("ctrl+r", "escape", "f3", "tab", "e")
        assert PARAGRAPH in d.screen and "ctrl+r discards" in d.screen
        await d.burst("escape", "ctrl+t", "e")
        assert PARAGRAPH not in d.screen  # as the output is another now
        await d.burst("escape", "ctrl+p", "restore deleted", "enter", "enter")
        assert d.session.story.text() == EXAMPLE_PROMPT + PARAGRAPH
        assert set(d.session.drafts) == {"message", "setting negative"}


async def test_joiners_and_other_spaces_can_be_typed(tiny):
    typed = "می\u200cروم 👨\u200d👩 oui\xa0! あ\u3000"
    async with playing(tiny, prompt="", max_tokens=1) as d:
        await d.burst(typed, "tab", "i", typed, "enter", "f4", typed)
        assert d.session.prompt == d.session.drafts["message"] == typed
        assert d.session.story.nodes[1].text == f" {typed}"


@pytest.mark.parametrize("key", ["escape", "ctrl+q"])
async def test_text_that_is_held_for_a_stop_string_is_kept(monkeypatch, gpt2, key):
    script = gpt2.model.tokenizer.encode(" red red")
    monkeypatch.setattr(pool, "load", lambda *_: support.forcing(script))
    async with playing(prompt="x", stop=(" red fox",)) as d:
        d.playground.set_pace(0.001)
        await d.pilot.press("ctrl+g")
        await d.until(lambda: d.playground._run._held)
        await d.pilot.press(key)
    assert relaunched().session.story.text() == "x red red"


@pytest.mark.usefixtures("loaded_once")
@pytest.mark.parametrize("prompt", ["你好", "a\n\nb"])
async def test_a_pick_inside_typed_text_follows_the_tokens_that_its_odds_were_for(gpt2, prompt):
    kept = 1 if prompt == "你好" else 3
    async with playing(prompt=prompt, max_tokens=1) as d:
        await d.burst("tab", "home", *["right"] * kept, "2")
        story = d.session.story
        expected = gpt2.model.tokenizer.encode(prompt)[:kept]
        assert [token.id for token in story.tokens[:kept]] == expected and "\ufffd" not in d.session.prompt
        assert story.tokens[kept].rank == 2


@pytest.fixture
def disk(monkeypatch):
    """While `disk.is_full`, nothing can be written among the sessions."""

    class Disk:
        is_full = False

    def fsync(descriptor):
        if Disk.is_full and "/sessions/" in str(Path(f"/proc/self/fd/{descriptor}").readlink()):
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    monkeypatch.setattr(autosave, "RETRY_EVERY", 0.05)
    return Disk


@pytest.mark.usefixtures("loaded_once")
async def test_a_full_disk_is_told_then_tried_again_and_quitting_offers_another_place(disk, tmp_path):
    async with playing() as d:
        await d.press("ctrl+g")
        d.playground.autosave.save_now()
        path = d.playground.autosave.store.path
        saved, disk.is_full = path.read_bytes(), True
        await d.press("ctrl+t")
        await d.until(lambda: "No space left" in d.notices and "not saved" in d.screen)
        await d.burst("ctrl+q", "enter")
        assert d.app.is_running and path.read_bytes() == saved
        disk.is_full = False
        await d.until(lambda: path.read_bytes() != saved and "not saved" not in d.screen)
        disk.is_full = True
        await d.burst("ctrl+t", "f1", "ctrl+q", "down", "enter", str(tmp_path / "rescued.json"))
        await d.pilot.press("enter")
        await d.until(lambda: not d.app.is_running or d.app._exit)
    assert open_session(tmp_path / "rescued.json").session.story.text() == d.session.story.text()


@pytest.mark.usefixtures("loaded_once")
async def test_a_full_session_takes_no_more_from_the_model_and_still_saves(monkeypatch):
    monkeypatch.setattr(session_store, "FULL", 20_000)
    async with playing(max_tokens=100_000, ignore_eos=True) as d:
        await d.press("ctrl+g")
        assert "as large as one can be" in d.notices
    assert relaunched().session.story.text() == d.session.story.text()


async def test_a_mistyped_model_never_becomes_the_sessions(tiny):
    async with playing(tiny, first_model=ModelRef.named("./nosuch.bin"), typed_at_once=["a"]) as d:
        await d.until(lambda: d.playground.info)
        await d.burst("f3", "f2", "b")
        assert "nosuch.bin" in d.notices
    assert {branch.setup.model for branch in relaunched().session.branches} == {ModelRef(str(tiny))}


async def test_a_model_that_a_session_names_is_downloaded_only_when_it_is_picked(tiny, monkeypatch):
    fetched = []
    monkeypatch.setattr(hub, "download", lambda name, *_: fetched.append(name) or tiny)
    monkeypatch.setattr(inventory, "look_up", lambda name: inventory.Cost(1_200_000_000, None))
    session, store = Session.new("a"), SessionStore()
    session.setup.model = ModelRef("someone/large")
    store.save(session).result(), store.close()
    async with playing((opened := relaunched()).session.setup.model, opened=opened) as d:
        await d.burst("ctrl+g", "f3", "ctrl+g", "f2")
        assert "someone/large, which is not on this disk" in d.notices and not fetched
        await d.burst("ctrl+o", "enter")
        await d.until(lambda: "1.2 GB to download" in d.screen)
        assert not fetched
        await d.burst("enter")
        assert fetched == ["someone/large"] and d.playground.info


@pytest.mark.usefixtures("loaded_once")
async def test_a_bug_in_one_action_is_a_message(monkeypatch):
    monkeypatch.setattr(writing, "step", lambda playground: [][0])
    monkeypatch.setattr(writing, "rewrite", lambda *_: {}["key"])
    async with playing() as d:
        await d.burst("ctrl+t", "f3", "tab", "e", PARAGRAPH, "ctrl+s")
        assert "IndexError" in d.notices and "KeyError" in d.screen and PARAGRAPH in d.screen
        await d.press("escape", "f2", "ctrl+g")
        assert len(d.session.story.nodes) == 13 and len(d.app.bugs) == 2
        d.app.bugs.clear()
