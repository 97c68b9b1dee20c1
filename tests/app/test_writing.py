"""Writing in the text itself, by keys and mouse, with the real model."""

import contextlib
import re
import shlex
import sys

import pytest
import support
from driving import playing
from textual import events
from textual.app import App

from gpt2_play.app.state.document.session import EXAMPLE_PROMPT, Session
from gpt2_play.app.state.document.tree import Origin
from gpt2_play.app.state.files.session_store import Opened, SessionStore, open_latest
from gpt2_play.app.state.live.resuming import note_place
from gpt2_play.engine.protocol.events import Progress
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.protocol.requests import ScoreSpan
from gpt2_play.engine.protocol.tokens import Token


def generated_ids(story):
    return [token.id for at, token in enumerate(story.tokens) if not story.is_typed(at)]


async def rest(d):
    await d.until(lambda: d.playground.is_at_rest)
    await d.settle()


async def test_an_edit_keeps_the_rest_and_gets_the_odds_that_scoring_the_new_text_gives(gpt2):
    async with playing(max_tokens=20) as d:
        await d.press("ctrl+g")
        story = d.session.story
        before, ids, old = story.text(), generated_ids(story), [token.logprob for token in story.tokens]
        await d.burst("tab", "home", "right", "e", "old ")
        assert "Writing" in d.screen and story.text() == before.replace("The ", "The old ", 1)
        assert not any(token.logprob in old[1:] for token in story.tokens[2:])
        await d.burst("escape")
        await rest(d)
        assert generated_ids(story) == ids and story.tokens[story.cursor].piece == b" lighthouse"
        scored = support.answer(gpt2, ScoreSpan(ModelRef(), (Text(story.text()),))).tokens
        assert [token.logprob for token in story.tokens[1:]] == pytest.approx(
            [each.logprob for each in scored[1:]], abs=0.02
        )
        await d.press("u")
        assert story.text() == before and [token.logprob for token in story.tokens] == old


async def test_keys_edit_as_in_any_editor(tiny):
    async with playing(tiny, prompt="one two three") as d:
        story = d.session.story
        await d.burst("tab", "e", " cafe\u0301👩\u200d🚀", "backspace", "backspace")
        assert story.text() == "one two three caf"
        await d.burst("ctrl+w", "ctrl+left", "ctrl+shift+left", "ctrl+x", "end", "ctrl+v", "enter", "[b]")
        assert story.text() == "one three two \n[b]" and "[b]" in d.screen
        d.app.post_message(events.Paste("\x1b[2J\r\nx"))
        await d.burst("up", "home", "delete")
        assert story.text() == "one three two \nb]\x1b[2J\nx" and "\x1b" not in d.screen
        await d.burst(*["ctrl+z"] * 12)
        assert story.text() == "one two three"
        await d.burst("ctrl+y")
    assert open_latest().session.story.text() == "one two three cafe\u0301👩\u200d🚀"


async def test_a_double_click_writes_at_that_word_and_the_model_goes_on_from_there_or_from_the_end():
    async with playing(max_tokens=6) as d:
        await d.press("ctrl+g")
        story, first = d.session.story, d.session.story.text()
        await d.pilot.click("TokenView", offset=(EXAMPLE_PROMPT.index("door") + 1, 0), times=2)
        await d.burst("red ", "ctrl+g")
        revised = first.replace("door", "red door")
        assert story.text().startswith(revised) and len(generated_ids(story)) == 12
        await d.burst("!", "ctrl+home", *["ctrl+right"] * 3, "right", "ctrl+r")
        assert d.session.prompt == "The lighthouse keeper" and len(generated_ids(story)) == 6
        await d.burst("ctrl+z", "ctrl+z")
        assert story.text().startswith(revised) and story.text().endswith("!")


@pytest.mark.parametrize("keys", [["ctrl+g"], ["ctrl+n", "1"]], ids=["generating", "a proposal"])
async def test_a_last_space_goes_before_the_model_writes_and_leaves_no_branch(tiny, keys):
    async with playing(tiny, prompt="one") as d:
        story = d.session.story
        await d.burst("tab", "e", " two ")
        await d.press(*keys)
        assert generated_ids(story)
        assert [node.piece for node in story.tree.nodes if not node.is_generated] == [b"one", b"one two"]


async def test_changing_the_prompt_offers_to_keep_the_story(tiny):
    async with playing(tiny, prompt="one") as d:
        await d.press("ctrl+g")
        story = d.session.story
        ids = generated_ids(story)
        assert "keeps the story" not in d.screen
        await d.burst(" two")
        assert "keeps the story" in d.screen
    async with playing(tiny, opened=open_latest()) as d:
        story = d.session.story
        assert "keeps the story" in d.screen
        await d.burst("tab", "k")
        assert d.session.prompt == "one two" and generated_ids(story) == ids and "keeps the story" not in d.screen


async def test_a_file_becomes_a_story_and_goes_through_the_editor(tmp_path, monkeypatch):
    def edit_with(script):
        code = f"import sys, pathlib; file = pathlib.Path(sys.argv[1]); {script}"
        monkeypatch.setenv("VISUAL", shlex.join([sys.executable, "-c", code]))

    monkeypatch.setattr(App, "suspend", lambda app: contextlib.nullcontext())
    (path := tmp_path / "tide.txt").write_bytes(b"The Tide\r\n\r\nThe boat left the")
    async with playing(max_tokens=6) as d:
        await d.command("open_story")
        await d.answer(path)
        await d.press("ctrl+t", "ctrl+t", "ctrl+t")
        story = d.session.story
        assert (d.session.name, d.session.prompt) == ("tide", "The Tide")
        before, ids = story.text(), generated_ids(story)
        edit_with("file.write_text(file.read_text().replace('boat', 'ferry', 1) + '\\n')")
        await d.command("edit_outside")
        assert story.text() == before.replace("boat", "ferry", 1) and generated_ids(story) == ids
        edit_with("file.write_bytes(b'caf\\xe9')")
        await d.command("edit_outside")
        (kept,) = d.playground.autosave.store.path.parent.glob("editing-*/story.txt")
        assert str(kept) in d.notices and kept.read_bytes() == b"caf\xe9" and "ferry" in story.text()


async def test_a_long_text_is_laid_out_only_where_one_looks_and_scrolls_without_a_gap(tiny):
    session = Session.new("0")
    for number in range(1, 6000):
        piece = b"\n" if number % 50 == 0 else b" %d" % number
        session.story.head = session.story.tree.add_token(session.story.head, Token(7, piece), Origin(ModelRef(), "v"))

    def in_sight():
        lines = (d.app.view.tokens.render_line(y).text for y in range(d.app.view.tokens.size.height))
        numbers = [int(word) for word in re.findall(r"\d+", " ".join(lines))]
        assert numbers == [number for number in range(numbers[0], numbers[-1] + 1) if number % 50 or not number]
        return numbers

    async with playing(tiny, opened=Opened(session, SessionStore()), size=(80, 24)) as d:
        view = d.app.view.tokens
        assert in_sight()[-1] == 5999 and sum(map(len, view.tokens_layout.lines)) < 2000
        for _ in range(15):
            top = in_sight()[0]
            view.scroll_relative(y=1 - view.size.height, animate=False, immediate=True)
            await d.pilot.pause()
            assert in_sight()[0] < top <= in_sight()[-1]
        view.scroll_to(y=view.max_scroll_y // 2, animate=False, immediate=True)
        await d.pilot.pause()
        assert 2500 < in_sight()[0] < 3500
        await d.burst("tab", "home")
        assert in_sight()[0] == 0
        await d.burst("slash", "4321", "enter")
        assert 4321 in in_sight()
        await d.burst("e", "escape", "end")
        assert in_sight()[-1] == 5999


@pytest.mark.parametrize(
    "keys",
    [["tab", "left", "left"], ["tab", "e", "left"], ["f3", "ctrl+g", "tab", "tab"], ["f4"], ["f6", "2"]],
    ids=str,
)
async def test_a_sitting_begins_where_the_last_one_ended(tiny, keys):
    def place():
        playground, desk = d.playground, d.playground.desk
        cursor = desk.manuscript.caret if desk else playground.active.cursor
        return playground.tab, playground.chosen_column, playground.inside.panel, cursor, type(d.app.focused)

    async with playing(tiny, prompt="one two") as d:
        await d.press("ctrl+g", *keys)
        before = place()
        note_place(d.playground)
    async with playing(tiny, opened=open_latest(), resumes=True) as d:
        assert place() == before


async def test_the_box_holds_the_end_of_a_very_long_prompt_and_loses_none_of_the_rest(tiny):
    prompt = "one two\n" * 3000 + "three"
    async with playing(tiny, prompt=prompt) as d:
        await d.burst("backspace", "!")
        assert d.session.prompt == prompt[:-1] + "!" and "only its end is here" in d.screen
        await d.burst("f7", "new")
        assert [node.text for node in d.session.story.tree.root.children] == [prompt, prompt[:-1] + "!", "new"]


async def test_the_odds_of_another_text_go_while_a_long_one_is_read(tiny):
    async with playing(tiny, prompt="one") as d:
        jobs, inspector, handlers = d.playground.jobs, d.playground.inspector, []
        jobs.submit = lambda channel, request, handle: handlers.append(handle) if channel == "inspect" else None
        await d.burst(" two")
        assert inspector.odds.prompt == (Text("one"),) and inspector.odds.alternatives
        handlers[-1](Progress("Reading the prompt", 0.5))
        assert inspector.odds.prompt == (Text("one two"),) and not inspector.odds.alternatives
