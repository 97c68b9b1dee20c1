"""The tree, its layout and its file, under any sequence of edits."""

import json

import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from rich.cells import cell_len

from gpt2_play.app.state import session_format
from gpt2_play.app.state.branch import Branch
from gpt2_play.app.state.editing import Editor
from gpt2_play.app.state.session import Session
from gpt2_play.app.state.session_store import SessionStore, open_latest, open_session
from gpt2_play.app.state.tree import Origin
from gpt2_play.app.ui.widgets.token_layout import Layout
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol import Alternative, Model, Token
from gpt2_play.engine.settings import Settings

ORIGIN = Origin(Model(), "v", Settings(seed=1, stop=("x",)))
GOLDEN = support.ROOT / "tests" / "golden" / "session-1.json"
pieces = st.sampled_from(
    [b" word", b"ing", b"\n", b"\xe4\xbd", b"\xa0", b" ", " 你好".encode(), b"=" * 30, "e\u0301".encode(), b"a b c d"]
)
texts, places = st.text("ab é\n", max_size=6), st.integers(0, 40)


def saved(session):
    return b"".join(session_format.Encoder().encode(session_format.Snapshot.of(session))).decode()


def branches(tree):
    def identity(node):
        return (
            (node.text, node.is_bookmarked) if node.text is not None else (node.tokens, node.origin, node.is_bookmarked)
        )

    return [(lead, list(map(identity, run))) for lead, run in tree.outline()]


class Editing(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.adopt(Session.new("start"))

    def adopt(self, session):
        self.session, self.branch, self.editor, self.layout = session, session.story, Editor(session.story), Layout()
        self.written = {node: node.piece for node in self.branch.tree.nodes if node.text is None}

    def place(self, index):
        return min(index, len(self.branch.tokens))

    @rule(made=st.lists(pieces, min_size=1, max_size=6), index=places)
    def generate(self, made, index):
        for number, piece in enumerate(made):
            token = Token(7, piece, -1.5, 0.25, 2, 3.0, (Alternative(7, piece, -1.5, True),))
            self.editor.pick(len(self.branch.tokens) if number else self.place(index), token, ORIGIN)
            self.written[self.branch.head] = piece

    @rule(text=texts)
    def set_prompt(self, text):
        self.editor.set_prompt(text)
        assert self.session.prompt == text

    @rule(text=texts, index=places)
    def type_at(self, text, index):
        before = self.branch.text(0, self.place(index))
        self.editor.type_at(self.place(index), text)
        assert self.branch.text() == before + text

    @precondition(lambda self: self.branch.nodes)
    @rule(text=texts, keep=places)
    def rewrite(self, text, keep):
        start = self.branch.start_of(1)
        wanted = self.branch.text(start)[:keep] + text
        self.editor.rewrite(start, len(self.branch.tokens), wanted)
        assert self.branch.text(start) == wanted

    @rule(index=places, direction=st.sampled_from([1, -1]))
    def flip(self, index, direction):
        self.branch.move_cursor(index)
        self.editor.flip(direction)

    @precondition(lambda self: self.branch.nodes)
    @rule()
    def bookmark(self):
        self.branch.head.is_bookmarked = True

    @precondition(lambda self: self.branch.nodes)
    @rule(index=places, redo=st.booleans())
    def delete_and_undo(self, index, redo):
        before = branches(self.branch.tree), self.branch.head
        self.editor.delete(self.branch.nodes[index % len(self.branch.nodes)])
        after = branches(self.branch.tree), self.branch.head
        assert after != before and self.editor.undo() and (branches(self.branch.tree), self.branch.head) == before
        if redo:
            assert self.editor.redo() and (branches(self.branch.tree), self.branch.head) == after

    @rule(forward=st.booleans())
    def travel(self, forward):
        self.editor.redo() if forward else self.editor.undo()

    @rule()
    def save_and_load(self):
        loaded = session_format.decode(saved(self.session), "file")
        assert branches(loaded.story.tree) == branches(self.branch.tree) and loaded.story.text() == self.branch.text()
        self.adopt(loaded)

    @invariant()
    def nothing_is_overwritten_or_hidden_unasked(self):
        asked = {node for _, node in self.editor._undo}
        assert all(
            node.piece == piece and (not node.is_deleted or node in asked) for node, piece in self.written.items()
        )

    @invariant()
    def updating_equals_starting_afresh(self):
        fresh, layout = Branch(self.branch.tree, self.branch.head, self.branch.setup), Layout()
        assert (self.branch.tokens, self.branch.prompt()) == (fresh.tokens, fresh.prompt())
        self.layout.update(self.branch, 12), layout.update(fresh, 12)
        assert self.layout.lines == layout.lines

    @invariant()
    def every_token_is_where_the_cursor_and_the_mouse_find_it(self):
        self.layout.update(self.branch, 12)
        for number, line in enumerate(self.layout.lines):
            column = 0
            for fragment in line:
                assert not fragment.width or self.layout.token_at(number, column) == fragment.token
                column += cell_len(fragment.text)
            assert column <= 13
        for index in range(len(self.branch.tokens) + 1):
            assert index in [fragment.token for fragment in self.layout.lines[self.layout.line_of(index)]]


TestEditing = Editing.TestCase
TestEditing.settings = settings(max_examples=80, stateful_step_count=30)


def test_a_session_of_format_1_opens_whole():
    session = session_format.decode(GOLDEN.read_text("utf-8"), GOLDEN)
    assert json.loads(saved(session)) == json.loads(GOLDEN.read_text("utf-8"))
    assert (
        len(session.columns) == 3
        and session.chat.nodes
        and any(node.is_bookmarked for node in session.story.tree.nodes)
    )


def places_in(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value[:3]) if isinstance(value, list) else ()
    return [path, *(place for key, child in children for place in places_in(child, (*path, key)))]


@settings(max_examples=300)
@given(st.data(), st.sampled_from([None, -1, 10**30, "x", "\ud800", [], {}, [[]], float("nan")]))
def test_damage_only_ever_gives_our_own_error(choices, value):
    given = target = json.loads(GOLDEN.read_text("utf-8"))
    *path, last = choices.draw(st.sampled_from(places_in(given)[1:]))
    for key in path:
        target = target[key]
    target[last] = value
    try:
        session = session_format.decode(json.dumps(given), "file")
    except PlayError as error:
        assert "left untouched" in str(error)
    else:
        assert branches(session_format.decode(saved(session), "file").story.tree) == branches(session.story.tree)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-99], "damaged"),
        (lambda text: text.replace('"version":1', '"version":2'), "newer"),
        (lambda _: "[" * 10**6, "damaged"),
    ],
)
def test_a_file_that_cannot_be_opened_is_reported_and_left(home, damage, cause):
    (home / "sessions").mkdir()
    (path := home / "sessions" / "old.json").write_text(content := damage(GOLDEN.read_text("utf-8")), "utf-8")
    session, store, notice = open_latest()
    store.save(session).result(), store.close()
    assert cause in notice and path.read_text("utf-8") == content and store.path != path


def test_two_copies_never_share_a_file():
    first = SessionStore()
    first.save(Session.new("one")).result()
    session, second, notice = open_latest()
    assert session.prompt == "one" and "copy" in notice
    second.save(Session.new("two")).result()
    first.close(), second.close()
    assert [open_session(store.path).session.prompt for store in (first, second)] == ["one", "two"]
