"""Format 2: its golden file, the move from format 1, and a file that is damaged or cannot grow."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st
from sessions import branches, reopened, saved

from gpt2_play.app.state.document.editing import BranchEditor
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.files.session_reader import decode
from gpt2_play.app.state.files.session_store import SessionStore, listed_sessions, open_session
from gpt2_play.engine.errors import PlayError

GOLDEN = support.ROOT / "tests" / "golden"
WHOLE = (GOLDEN / "session-2.json").read_bytes()
LINES = WHOLE.splitlines(keepends=True)
STORY = "The spring tide came in, and a small red boat left the bay. It was late. Very late."


def fill_the_disk(monkeypatch):
    def no_room(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", no_room)


def test_the_golden_file_opens_whole():
    session, repairs, *_ = decode(WHOLE)
    story = session.story
    typed = [token.piece for index, token in enumerate(story.tokens) if story.is_typed(index)]
    assert repairs == [] and story.text() == STORY
    assert typed == [b"The spring tide came in, and", b" small red", b" It was late."]
    assert (session.name, session.pinned_notes, session.authors_note) == (
        "The café",
        "Mara keeps the light.",
        "Be brief.",
    )
    assert session.drafts == {"message": "word " * 210 + "unsent"}
    assert list(story.tree.bookmarks.values()) == ["", "night"] and len(story.tree.deleted) == 1
    old = decode((GOLDEN / "session-1.json").read_bytes()).session
    assert session.chat.tokens == old.chat.tokens and session.columns[1].tokens == old.columns[1].tokens


def test_format_1_stays_until_format_2_is_safe_and_then_beside_it(tmp_path, monkeypatch):
    path = Path(shutil.copy(GOLDEN / "session-1.json", tmp_path))
    old = path.read_bytes()
    session, store, notice = open_session(path)
    with monkeypatch.context() as patch, pytest.raises(PlayError, match="No space"):
        fill_the_disk(patch)
        store.save(session).result()
    assert notice is None and path.read_bytes() == old
    store.save(session).result(), store.close()
    assert (tmp_path / "session-1.json.format-1").read_bytes() == old
    assert path.read_bytes() == saved(decode(old).session)


@pytest.mark.parametrize("was_saved", [False, True], ids=["before the first save", "after it"])
def test_erasing_for_good_leaves_no_copy_in_format_1(tmp_path, was_saved):
    session, store, _ = open_session(Path(shutil.copy(GOLDEN / "session-1.json", tmp_path)))
    if was_saved:
        store.save(session).result()
    tree, last = session.story.tree, session.story.head
    tree.delete(last), tree.purge(last)
    store.save(session).result(), store.close()
    copies = list(tmp_path.glob("session-1.json*"))
    assert {path.suffix for path in copies} == {".json", ".last-good"}
    assert all(branches(decode(path.read_bytes()).session.story.tree) == branches(tree) for path in copies)


def test_a_full_disk_costs_no_saved_word_and_the_next_save_has_them_all(monkeypatch):
    session, store = Session.new("saved"), SessionStore()
    store.save(session).result()
    before, editor = store.path.read_bytes(), BranchEditor(session.story)
    editor.type_at(1, " and not")
    with monkeypatch.context() as patch, pytest.raises(PlayError, match="No space"):
        fill_the_disk(patch)
        store.save(session).result()
    assert store.path.read_bytes() == before
    editor.type_at(2, " yet")
    store.save(session).result(), store.close()
    assert open_session(store.path).session.story.text() == "saved and not yet"


def test_a_file_that_is_removed_while_it_is_open_is_written_again():
    session, store = Session.new("words"), SessionStore()
    store.save(session).result(), store.path.unlink(), store.save(session).result(), store.close()
    assert [each.title for each in listed_sessions()] == ["words"]


def test_what_later_saves_replace_does_not_pile_up():
    session, store = Session.new("words"), SessionStore()
    for number in range(30):
        session.drafts["message"] = str(number % 10) * 100_000
        store.save(session).result()
    store.close()
    assert store.path.stat().st_size < 1_300_000 and open_session(store.path).session.drafts == session.drafts


def test_a_save_that_a_kill_cut_short_is_told_and_beats_an_older_copy(tmp_path):
    (path := tmp_path / "torn.json").write_bytes(WHOLE + LINES[-2][:30])
    (tmp_path / "torn.json.last-good").write_bytes(b"".join(LINES[:-2]))
    session, store, notice = open_session(path)
    assert "cut short" in notice and "last good" not in notice and saved(session) == saved(decode(WHOLE).session)
    store.save(session).result(), store.close()
    assert open_session(path).notice is None


@settings(max_examples=60)
@given(st.integers(WHOLE.index(b'{"kind":"saved"') + 200, len(WHOLE) - 2))
def test_a_cut_costs_nothing_that_was_saved_before_it(at):
    last_save = WHOLE.index(b"\n", WHOLE.rindex(b'{"kind":"saved"', 0, WHOLE.rindex(b"\n", 0, at)))
    cut, before = decode(WHOLE[:at]), decode(WHOLE[:last_save]).session
    assert cut.repairs or at <= last_save + 1 or WHOLE[at] == ord("\n")
    assert cut.session.story.tree.last_number >= before.story.tree.last_number
    assert cut.session.chat.tokens == before.chat.tokens and reopened(cut.session)


@pytest.mark.parametrize("place", range(len(LINES)))
def test_a_garbled_line_is_told_and_the_rest_opens(place):
    session, repairs, *_ = decode(b"".join([*LINES[:place], b"\0\xff" + LINES[place][9:], *LINES[place + 1 :]]))
    assert repairs and len(session.story.tree.nodes) > 8
    assert reopened(session).story.text() == session.story.text()


def places_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    return [path, *(place for key, child in children for place in places_in(child, (*path, key)))]


@settings(max_examples=200)
@given(st.data(), st.sampled_from([None, -1, 0, 3, 10**400, "x", "\ud800", [], {}, [[]], float("nan"), True]))
def test_any_damaged_value_leaves_a_session_that_saves_and_opens(choices, value):
    place = choices.draw(st.integers(1, len(LINES) - 1))
    record = target = json.loads(LINES[place])
    *path, last = choices.draw(st.sampled_from(places_in(record)[1:]))
    for key in path:
        target = target[key]
    target[last] = value
    session = decode(b"".join([*LINES[:place], json.dumps(record).encode() + b"\n", *LINES[place + 1 :]])).session
    again = reopened(session)
    assert again.story.text() == session.story.text() and len(branches(again.story.tree)) > 1


def test_what_a_later_release_adds_is_kept_unless_it_is_needed():
    added = [b'{"kind":"sketch","of":3}\n', b'{"kind":"set","key":["mood"],"value":"grey"}\n']
    session, repairs, *_ = decode(b"".join([*LINES[:-1], *added, LINES[-1]]))
    assert repairs == [] and all(line in saved(session) for line in added)
    with pytest.raises(PlayError, match="newer release"):
        decode(WHOLE + b'{"kind":"sketch","needed":true}\n')


def test_a_byte_order_mark_and_crlf_make_no_difference():
    session, repairs, *_ = decode(b"\xef\xbb\xbf" + WHOLE.replace(b"\n", b"\r\n"))
    assert repairs == [] and saved(session) == saved(decode(WHOLE).session)


def test_a_save_with_no_change_adds_nothing_and_makes_it_the_latest():
    session, store = Session.new("words"), SessionStore()
    store.save(session).result()
    before = store.path.read_bytes()
    os.utime(store.path, (1, 1))
    store.save(session).result(), store.close()
    assert store.path.read_bytes() == before and store.path.stat().st_mtime > 1
