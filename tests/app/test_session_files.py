"""Sessions on disk: whole, damaged, shared between two copies, and on a disk that fails."""

import json
import math
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st
from sessions import branches, reopened, saved

from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.document.tree import Origin
from gpt2_play.app.state.files.autosave import Autosave
from gpt2_play.app.state.files.session_format import RANGES
from gpt2_play.app.state.files.session_reader import decode
from gpt2_play.app.state.files.session_store import SessionStore, open_latest, open_session
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Alternative, Token

GOLDEN = support.ROOT / "tests" / "golden"
WHOLE = (GOLDEN / "session-1.json").read_bytes()


def pieces(session):
    return [node.piece for branch in (session.story, session.chat) for node in branch.tree.nodes if node.piece]


def test_a_session_of_format_1_opens_whole():
    session, repairs, *_ = decode(WHOLE)
    again = reopened(session)
    assert repairs == []
    for name, branch in (("story", again.story), ("chat", again.chat)):
        given = json.loads(WHOLE)[name]["nodes"]
        for node, stored in zip(branch.tree.nodes, given, strict=True):
            assert (node.number, node.parent.number, node.text) == (
                stored["number"],
                stored["parent"],
                stored.get("text"),
            )
            if "token" in stored:
                token, origin = node.tokens[0], json.loads(WHOLE)["origins"][stored["origin"]]
                assert all(getattr(token, name) == stored["token"].get(name) for name in ("id", *RANGES))
                assert [(each.id, each.logprob) for each in token.top] == [
                    tuple(x[::2]) for x in stored["token"]["top"]
                ]
                assert node.origin.settings == (origin["settings"] and Settings().changed(origin["settings"]))
    assert [branch.text() for branch in again.branches] == [branch.text() for branch in session.branches]
    assert len(session.columns) == 3 and session.chat.nodes
    assert any(node.is_bookmarked for node in session.story.tree.nodes)


@pytest.mark.parametrize(
    ("name", "repair", "story", "chat"),
    [
        ("session-text-in-empty-chat.json", "became a message", "1918. The German attack", " hi"),
        ("session-head-was-deleted.json", "whose text was missing", "The tide came in", ""),
    ],
)
def test_files_that_0_2_0_wrote_and_refused_open(tmp_path, name, repair, story, chat):
    session, store, notice = open_session(Path(shutil.copy(GOLDEN / name, tmp_path)))
    assert repair in notice and session.story.text().endswith(story) and session.chat.text() == chat
    store.save(session).result(), store.close()
    (original,) = tmp_path.glob(f"{name}.damaged-*")
    assert original.name in notice and original.read_bytes() == (GOLDEN / name).read_bytes()
    assert open_session(store.path).notice is None


@pytest.mark.parametrize("logprob", [-3.4e38, -math.inf, math.nan, 2e-6, math.inf])
def test_any_odds_can_be_saved_and_were_saved(logprob):
    session = Session.new("a")
    token = Token(1, b"x", logprob, logprob, 1, logprob, (Alternative(1, b"x", logprob),))
    session.story.move_to(session.story.tree.add_token(session.story.head, token, Origin(ModelRef(), "v")))
    for line in saved(session).splitlines():
        json.loads(line, parse_constant=pytest.fail)
    assert reopened(session).story.text() == "ax"
    as_0_2_0_wrote = WHOLE.replace(b"-3.274853", json.dumps(logprob).encode())
    assert as_0_2_0_wrote != WHOLE and pieces(decode(as_0_2_0_wrote).session) == pieces(decode(WHOLE).session)


def places_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:3]) if isinstance(value, list) else ()
    return [path, *(place for key, child in children for place in places_in(child, (*path, key)))]


@settings(max_examples=250)
@given(st.data(), st.sampled_from([None, -1, 10**400, "x", "\ud800", [], {}, [[]], math.nan, True]))
def test_one_damaged_value_costs_at_most_the_text_that_it_held(choices, value):
    content = target = json.loads(WHOLE)
    *path, last = place = choices.draw(st.sampled_from(places_in(content)[1:]))
    for key in path:
        target = target[key]
    target[last] = value
    try:
        session = decode(json.dumps(content).encode()).session
    except PlayError:
        assert place in [("format",), ("version",)]
        return
    is_a_whole_tree = place[0] in ("story", "chat") and place[1:] in [(), ("nodes",)]
    assert is_a_whole_tree or len(pieces(session)) >= len(pieces(decode(WHOLE).session)) - 1
    assert branches(reopened(session).story.tree) == branches(session.story.tree)


@settings(max_examples=200)
@given(st.integers(WHOLE.index(b'{"number"'), len(WHOLE) - 3), st.booleans())
def test_a_cut_or_a_garbled_line_costs_nothing_before_it(at, is_cut):
    session, repairs, *_ = decode(WHOLE[:at] + (b"" if is_cut else b'\0\xff"' + WHOLE[at:]))
    lines_before = WHOLE[: WHOLE.rindex(b"\n", 0, at)].split(b"\n")
    count = sum(b'"text"' in line or b'"token"' in line for line in lines_before)
    assert repairs and pieces(session)[:count] == pieces(decode(WHOLE).session)[:count]


def test_a_byte_order_mark_and_crlf_make_no_difference():
    session, repairs, *_ = decode(b"\xef\xbb\xbf" + WHOLE.replace(b"\n", b"\r\n"))
    assert repairs == [] and saved(session) == saved(decode(WHOLE).session)


@pytest.mark.parametrize("damage", [lambda content: b"", lambda content: content[: len(content) // 2]])
def test_the_last_good_file_stands_in_for_one_that_lost_text(damage):
    store, session = SessionStore(), decode(WHOLE).session
    store.save(Session.new("earlier")).result(), store.save(session).result(), store.close()
    store.path.write_bytes(damage(store.path.read_bytes()))
    found, _, notice = open_latest()
    assert "last good copy" in notice and saved(found) == saved(session)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(WHOLE.replace(b'"version":1', b'"version":3'), "newer"), (b"[" * 10**6, "damaged"), (b"{}", "not a session")],
    ids=["newer", "deep", "foreign"],
)
def test_a_file_that_cannot_be_opened_is_reported_and_left(home, content, cause):
    (home / "sessions").mkdir()
    (path := home / "sessions" / "old.json").write_bytes(content)
    session, store, notice = open_latest()
    store.save(session).result(), store.close()
    assert cause in notice and path.read_bytes() == content and store.path != path


def test_two_copies_never_share_a_file():
    first = SessionStore()
    first.save(Session.new("one")).result()
    session, second, notice = open_latest()
    assert session.prompt == "one" and "copy" in notice
    second.save(Session.new("two")).result()
    first.close(), second.close()
    assert [open_session(store.path).session.prompt for store in (first, second)] == ["one", "two"]


def test_only_its_owner_can_read_a_session(home):
    (home / "sessions").mkdir(0o755)
    (path := home / "sessions" / "old.json").write_bytes(WHOLE)
    path.chmod(0o644)
    session, store, _ = open_latest()
    store.save(session).result(), store.close()
    written = [home / "sessions", *home.glob("sessions/old.*")]
    assert [stat.S_IMODE(each.stat().st_mode) for each in written] == [0o700, 0o600, 0o600, 0o600]


def test_no_file_can_give_leave_to_download():
    session = decode(WHOLE.replace(b'"remote":false', b'"remote":false,"may_download":true')).session
    assert not any(branch.setup.model.may_download for branch in session.branches)


def test_a_session_that_cannot_be_saved_when_the_terminal_closes_is_saved_elsewhere(home, tmp_path, monkeypatch):
    (home / "sessions").write_text("a file in the folder's place")
    monkeypatch.setitem(os.environ, "HOME", str(home / "sessions"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    autosave = Autosave(Session.new("words"), SessionStore())
    autosave.note_change()
    with pytest.raises(PlayError, match="saved all the same") as told:
        autosave.close()
    assert open_session(Path(str(told.value).split()[-1])).session.prompt == "words"


def test_names_notes_and_times_are_stored():
    session = Session.new("a")
    session.name, session.pinned_notes, session.authors_note = "Tide", "Mara keeps\nthe light.", "Be brief."
    session.story.tree.set_bookmark(session.story.head, "the storm")
    again = reopened(session)
    assert (again.name, again.pinned_notes, again.authors_note) == ("Tide", "Mara keeps\nthe light.", "Be brief.")
    assert again.story.head.bookmark == "the storm" and again.story.head.made_at == session.story.head.made_at > 0
