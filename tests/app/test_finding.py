"""Finding words, branches and sessions; notes, reading and proposals in the playground."""

import re
import shlex

import pytest
import servers
from driving import playing
from hypothesis import given
from hypothesis import strategies as st
from support import PROSE

from gpt2_play.app.state.document import searching
from gpt2_play.app.state.document.editing import BranchEditor
from gpt2_play.app.state.document.manuscript import Manuscript
from gpt2_play.app.state.document.outline import outline
from gpt2_play.app.state.document.overview import overview
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.document.tree import Origin
from gpt2_play.app.state.files import exports, library, trash
from gpt2_play.app.state.files.session_store import (
    Opened,
    SessionStore,
    listed_sessions,
    open_latest,
    open_session,
    read_session,
)
from gpt2_play.app.state.live.whole_words import WholeWordsRun
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Finished, Generated, Started, Timing
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef, Options
from gpt2_play.engine.protocol.prompts import Notes
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Token

ORIGIN = Origin(ModelRef(), "bytes")


def grow(session, parent, pieces):
    for piece in pieces:
        parent = session.story.tree.add_token(parent, Token(0, piece), ORIGIN)
    return parent


def forked(prompt, *endings):
    """A session that shows its last ending."""
    session = Session.new(prompt)
    for ending in endings:
        session.story.move_to(grow(session, session.story.nodes[0], re.findall(rb"\s*\S+", ending.encode())))
    session.setup.settings = Settings(max_tokens=12, seed=1, ignore_eos=True)
    return session


def opened(session):
    return Opened(session, SessionStore())


def stored(prompt, *endings):
    store = SessionStore()
    store.save(forked(prompt, *endings)).result()
    store.close()
    return store.path


# Searching


@given(st.lists(st.tuples(st.integers(0, 50), st.text("aB é你", min_size=1, max_size=5)), max_size=8), st.data())
def test_search_finds_what_any_branch_has_and_goes_there(growths, data):
    session = Session.new("")
    story = session.story
    for place, text in growths:  # a byte a token, and only whole characters are followed
        ends = [node for node in story.tree.nodes if "�" not in text_up_to(node)]
        story.move_to(grow(session, ends[place % len(ends)], [bytes([byte]) for byte in text.encode()]))
    story.move_to(data.draw(st.sampled_from([node for node in story.nodes if "�" not in text_up_to(node)])))
    query = data.draw(st.text("abÉ你", min_size=1, max_size=3))
    hits = searching.search(story, outline(story), query)
    assert bool(hits) == any(query.lower() in text_up_to(node).lower() for node in story.tree.nodes)
    assert any(hit.is_shown for hit in hits) == (query.lower() in story.text().lower())
    for hit in hits:
        assert hit.excerpt().found.lower() == query.lower()
        searching.go_to(BranchEditor(story), hit)
        assert story.text(story.position).lower().startswith(query.lower())


def text_up_to(node):
    return b"".join(each.piece for each in reversed(list(node.lineage()))).decode(errors="replace")


def test_a_passage_that_many_branches_share_is_listed_once_and_quotes_match():
    same = " and so " * 8 + "it’s\nAda" + " and so" * 8
    story = forked("Once", f" x{same}", f" y{same}", " z").story
    assert [hit.excerpt().found for hit in searching.search(story, outline(story), "IT'S ada")] == ["it’s\nAda"]


def test_a_long_story_of_many_forks_is_not_indented():
    session = Session.new("Once")
    for _ in range(2000):
        grow(session, session.story.head, [b" no"])
        session.story.move_to(grow(session, session.story.head, [b" yes"]))
    assert [(each.text, each.depth) for each in outline(session.story)[1:]] == [(" no", 1), (" yes", 0)] * 2000


async def test_slash_finds_here_then_again_then_in_another_branch(tiny):
    session = forked("Once", " a fox ran", " a hen sat by a hen")
    async with playing(tiny, opened=opened(session), size=(80, 24)) as d:
        story = session.story
        await d.burst("tab", "slash", "HEN", "enter")
        assert story.text(story.cursor) == " hen sat by a hen"
        await d.burst("slash", "enter")
        assert story.text(story.cursor) == " hen"
        await d.burst("slash", "ce a f")
        assert "0 in this text, 1 in other branches" in d.screen
        await d.burst("enter")
        assert story.text() == "Once a fox ran" and story.text(story.cursor).startswith("ce a")
        await d.burst("u")
        assert story.text().endswith("hen")


async def test_the_tree_shows_where_branches_differ_and_names_a_bookmark(tiny):
    same = " the same words" * 12
    session = forked("Once", f"{same} and a fox", f"{same} and a hen")
    async with playing(tiny, opened=opened(session), size=(80, 24)) as d:
        await d.burst("tab", "t")
        assert re.search(r"├─○ ….*and a fox +39 words +\d\d:\d\d", d.screen), d.screen
        assert re.search(r"● ….*and a hen", d.screen) and "40 words in this branch" in d.screen
        await d.burst("up", "B", "Reynard", "enter")
        assert "★ Reynard" in d.screen
        await d.burst("b", "escape", "escape", "slash", "reyn", "enter")
        assert session.story.text().endswith("fox")
    assert list(open_latest().session.story.tree.bookmarks.values()) == ["Reynard"]


async def test_the_tree_keeps_forks_and_bookmarks_at_their_words_and_folds_versions(tiny):
    session = forked("Once", " a hen sat by the door")
    story = session.story
    grow(session, story.nodes[3], [b" on", b" eggs"])
    story.tree.set_bookmark(story.nodes[6], "exit")
    for word in (" red", " big", " old"):
        manuscript = Manuscript(BranchEditor(story))
        manuscript.select(len("Once a"))
        manuscript.write(word)
    rows = [(row.depth, row.text, row.folded, row.nodes[0].bookmark) for row in overview(story)]
    assert rows == [
        (0, "Once a", 0, None),
        (1, "", 3, None),
        (0, " old big red hen sat", 0, None),
        (1, " on eggs", 0, None),
        (0, " by the", 0, None),
        (0, " door", 0, "exit"),
    ]
    async with playing(tiny, opened=opened(session), size=(80, 24)) as d:
        await d.burst("tab", "t", "x", "enter")
        assert story.text() == "Once a old big red hen sat by the door" and story.text(story.cursor) == " door"
        await d.burst("t", "home", "down")
        assert "3 other versions" in d.screen and "5 branches" in d.screen
        await d.burst("enter", "enter")
        assert story.text() == "Once a big red hen sat by the door"


# Sessions


async def test_a_session_is_read_once_for_every_search(tiny, monkeypatch):
    read, path = [], stored("Once", " a narwhal")
    monkeypatch.setattr(library, "read_session", lambda path: read.append(path) or read_session(path))
    async with playing(tiny) as d:
        for _ in range(2):
            await d.command("sessions")
            await d.burst("narwhal")
            await d.until(lambda: "Sessions · 1 " in d.screen and "a narwhal" in d.screen)
            await d.burst("escape")
    assert read == [path]


async def test_sessions_are_found_by_any_branch_named_trashed_and_restored(tiny):
    wanted = stored("Once", " a narwhal", " a hen")
    stored("Twice", " a fox")
    latest = listed_sessions()[0].path
    async with playing(tiny) as d:
        await d.command("sessions")
        await d.burst("narwhal")
        await d.until(lambda: "a narwhal" in d.screen)
        assert "Twice" not in d.screen
        await d.burst("f2", "At sea", "enter")
        await d.until(lambda: "At sea" in d.screen)
        assert [each.path for each in listed_sessions()][-2:] == [latest, wanted]
        await d.burst("f8")
        assert not list(wanted.parent.glob(f"{wanted.name}*")) and len(trash.listed_trash()) == 1
        await d.burst("tab")
        await d.until(lambda: "At sea" in d.screen and "a narwhal" in d.screen)
        await d.burst("enter")
        assert (d.session.name, d.session.story.text()) == ("At sea", "Once a hen") and not trash.listed_trash()


async def test_the_open_session_goes_to_the_trash_whole_and_is_erased_only_when_told_twice(tiny):
    async with playing(tiny, prompt="Dear diary") as d:
        await d.burst("!")
        await d.command("sessions")
        await d.burst("f8")
        (listed,) = trash.listed_trash()
        assert d.session.prompt == "" and b"Dear diary!" in listed.path.read_bytes()
        await d.burst("tab", "f8")
        assert listed.path.exists()
        await d.burst("f8")
        assert not list(trash.trash_folder().glob("*.json*.last-good")) and not trash.listed_trash()


def test_a_session_that_is_open_elsewhere_is_not_trashed():
    elsewhere = open_session(path := stored("Once"))
    with pytest.raises(PlayError, match="another window"):
        trash.put_in_trash(path)
    elsewhere.store.close()
    assert path.exists()


# Notes


async def test_notes_change_the_odds_outlast_a_restart_and_stay_out_of_exports(tiny, cli):
    async with playing(tiny, prompt=PROSE[:70], ignore_eos=True, max_tokens=30, size=(80, 24)) as d:
        story = d.session.story
        odds, tints = d.odds.alternatives, story.tokens[1:]
        await d.burst("tab", "n", "Ada", "escape", "n", "tab", "grim")
        assert "Pinned notes · 5 tokens" in d.screen and "note · 6 tokens" in d.screen
        await d.burst("ctrl+s")
        assert d.odds.alternatives != odds and story.tokens[1:] != tints
        await d.burst("left")
        assert [each.logprob for each in d.odds.alternatives if each.id == story.tokens[-1].id] == [
            story.tokens[-1].logprob
        ]
        await d.burst("ctrl+g")
        await d.burst("g")
        assert re.search(r"Ada.*grim.*have left the window", d.screen, re.S), d.screen
        assert story.unseen == story.outcome.usage.dropped > 0
        await d.burst("escape", "f3", "ctrl+t")
        assert all(column.head.origin.notes == Notes("Ada", "grim") for column in d.session.columns)
        for write in exports.FORMATS.values():
            assert not re.search("Ada|grim", write([("story", story)]))
        await d.burst("f2", "tab", "n", "m", "ctrl+s")
        written = [token.id for token in story.tokens[-30:]]
    async with playing(tiny, opened=open_latest()) as d:
        assert d.session.story.tree.notes == Notes("Adam", "grim")
        await d.burst("tab", "C")
    again = cli("generate", "--json", *shlex.split(d.app.clipboard)[2:]).json
    assert [token["id"] for token in again["samples"][0]["tokens"]] == written


async def test_a_revised_story_is_searched_in_both_versions_and_scored_under_the_notes(tiny):
    async with playing(tiny, prompt="Once") as d:
        story = d.session.story
        await d.burst("tab", "e", " a fox ran", "escape", "ctrl+t")
        await d.burst("slash", "fox", "enter", "e", "red ", "escape", "n", "Ada", "ctrl+s")
        await d.until(lambda: d.playground.is_at_rest)
        await d.burst("slash", "red fox", "enter")
        token = story.tokens[story.cursor]
        assert story.text(story.cursor).startswith("red fox ran") and d.odds.prompt[0] == Notes("Ada")
        assert [each.logprob for each in d.odds.alternatives if each.id == token.id] == [token.logprob]
        await d.burst("slash", "a fox", "enter")
        assert story.text().startswith("Once a fox ran")


async def test_notes_that_do_not_fit_are_refused_and_kept(tiny):
    async with playing(tiny) as d:
        await d.burst("tab", "n", "z" * 47)
        await d.burst("ctrl+s")
        assert "take 49 tokens" in d.screen and not d.session.story.tree.notes
        assert "z" * 47 in d.session.drafts.values()


async def test_notes_go_to_a_server_only_with_a_run(monkeypatch):
    servers.set_key(monkeypatch)
    with servers.vllm() as server:
        async with playing(ModelRef("", remote=True), options=Options("cpu", server=server.url), prompt="Hi") as d:
            await d.burst("ctrl+t", "tab", "n", "secret", "ctrl+s")
            await d.press("left", "left", "end", "g")
            assert "secret" in d.screen and not any("secret" in body["prompt"] for body in server.bodies)
            await d.burst("escape", "ctrl+t")
            assert server.bodies[-1]["prompt"].startswith("secret\n\nHi")


# Reading, proposals and the footer


async def test_reading_shows_only_prose_and_goes_on(tiny):
    session = forked("Once", " upon a time" * 30 + " [b]\x1b 你好")
    async with playing(tiny, opened=opened(session), size=(80, 24)) as d:
        await d.burst("tab", "r")
        page, _, footing = d.screen.rpartition("\n")
        assert page.split() == session.story.text().replace("\x1b", "␛").split() and "93 words" in footing
        length = len(session.story.tokens)
        await d.burst("ctrl+g")
        await d.burst("r")
        assert len(session.story.tokens) == length + 12 and "Sampling" in d.screen


@pytest.mark.parametrize(
    ("pieces", "reason", "kept"),
    [
        ([" a", " light", "house", " kee"], "length", " a lighthouse"),
        ([" a", " light", "house", "."], "length", " a lighthouse."),
        ([" a", "\n", "\n", "Th"], "length", " a"),
        ([" a", " kee"], "stop", " a kee"),
        ([bytes([byte]) for byte in "你好你好你".encode()][:-1], "length", "你好你"),
    ],
)
def test_a_proposal_ends_on_a_whole_word(pieces, reason, kept):
    story, timing = Session.new("").story, Timing(0, None)
    run = WholeWordsRun([story], len(pieces))
    run.handle(Started(0, ModelInfo(ModelRef(), "cpu", "bytes", 96, 1, 0), (), ""))
    for piece in pieces:
        run.handle(
            Generated(0, Token(0, piece if isinstance(piece, bytes) else piece.encode()), Settings(), timing, None)
        )
    run.handle(Finished(0, reason, timing))
    story.sync()
    assert (story.text(), story.outcome.finish) == (kept, reason)


async def test_a_key_gives_four_more_proposals_and_the_first_four_stay(tiny):
    async with playing(tiny, ignore_eos=True) as d:
        prompt = d.session.story.head
        await d.press("ctrl+n")
        first = {child.leaf() for child in prompt.children}
        await d.press("ctrl+n")
        assert len(prompt.children) == 8 and "2 of 2" in d.screen
        await d.press("left", "3")
        assert d.session.story.head in first


async def test_the_footer_follows_the_focus_and_takes_a_click(tiny):
    async with playing(tiny, size=(80, 24)) as d:
        footers = []
        for _ in range(3):
            footers.append(d.screen.splitlines()[-1])
            await d.press("tab")
        assert all("^g Generate" in footer and footer.endswith("^p Palette") for footer in footers)
        assert ["Step" in footers[0], "/ Find" in footers[1], "Adjust" in footers[2]] == [True] * 3
        assert "Find" not in footers[0] + footers[2]
        await d.to_text()
        await d.pilot.click("KeyBar", (footers[1].index("Tree"), 0))
        await d.settle()
        assert "Tree · 1 branch" in d.screen
