"""The tree, its layout and its file, under any sequence of edits."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from rich.cells import cell_len
from sessions import branches, reopened

from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.editing import BranchEditor
from gpt2_play.app.state.document.passage import Passage
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.document.tree import Origin
from gpt2_play.app.ui.widgets.token_layout import TokenLayout
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Alternative, Token

ORIGIN = Origin(ModelRef(), "v", Settings(seed=1, stop=("x",)))
pieces = st.sampled_from(
    [b" word", b"ing", b"\n", b"\xe4\xbd", b"\xa0", b" ", " 你好".encode(), b"=" * 30, "e\u0301".encode(), b"a b c d"]
)
texts, places = st.text("ab é\n", max_size=6), st.integers(0, 40)


class Editing(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.adopt(Session.new("start"))

    def adopt(self, session):
        self.session, self.branch, self.editor, self.layout = (
            session,
            session.story,
            BranchEditor(session.story),
            TokenLayout(),
        )
        other = Branch(session.story.tree, session.story.head, session.setup)
        self.tabs = [(self.branch, self.editor), (other, BranchEditor(other))]
        session.columns = [other]
        self.written = {node: node.piece for node in self.branch.tree.nodes if node.text is None}

    @rule()
    def switch_tabs(self):
        self.tabs.reverse()
        (self.branch, self.editor), self.layout = self.tabs[0], TokenLayout()
        self.branch.sync()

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
        assert self.branch.nodes[0].text == text

    @rule(text=texts, index=places)
    def type_at(self, text, index):
        start = self.place(index)
        while start and self.branch.is_inside_character(start):
            start -= 1
        before = self.branch.text(0, start)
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
        self.branch.tree.set_bookmark(self.branch.head, "the storm")

    @precondition(lambda self: self.branch.nodes)
    @rule(index=places, redo=st.booleans())
    def delete_and_undo(self, index, redo):
        before = branches(self.branch.tree), self.branch.head
        self.editor.delete(self.branch.nodes[index % len(self.branch.nodes)])
        after = branches(self.branch.tree), self.branch.head
        assert after != before and self.editor.undo() and (branches(self.branch.tree), self.branch.head) == before
        if redo:
            assert self.editor.redo() and (branches(self.branch.tree), self.branch.head) == after

    @precondition(lambda self: self.branch.tree.deleted)
    @rule(index=places, for_good=st.booleans())
    def restore_or_purge(self, index, for_good):
        tree = self.branch.tree
        node = list(tree.deleted)[index % len(tree.deleted)]
        if for_good:
            tree.purge(node)
            self.written = {each: piece for each, piece in self.written.items() if node not in each.lineage()}
        else:
            self.editor.restore(node)
            assert node in self.branch

    @rule(forward=st.booleans())
    def travel(self, forward):
        self.editor.redo() if forward else self.editor.undo()

    @rule()
    def save_and_load(self):
        loaded = reopened(self.session)
        assert branches(loaded.story.tree) == branches(self.branch.tree)
        assert [branch.text() for branch in loaded.branches] == [branch.text() for branch in self.session.branches]
        self.adopt(loaded)

    @invariant()
    def every_token_is_shown_or_can_be_restored(self):
        tree = self.branch.tree
        shown = {node for _, run in tree.outline() for node in run}
        restorable = {node for first in tree.deleted for node in tree.subtree(first)}
        assert shown.isdisjoint(restorable) and all(branch.head in shown | {tree.root} for branch, _ in self.tabs)
        assert all(node.piece == piece and node in shown | restorable for node, piece in self.written.items())

    @invariant()
    def updating_equals_starting_afresh(self):
        fresh, layout = Branch(self.branch.tree, self.branch.head, self.branch.setup), TokenLayout()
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


def test_the_tree_refuses_what_a_file_cannot_hold():
    session, token = Session.new("a"), Token(7, b"x")
    story, chat = session.story.tree, session.chat.tree
    for add in (
        lambda: chat.add_text(chat.root, "hi"),
        lambda: story.add_token(story.root, token, ORIGIN),
        lambda: story.add_turn(session.story.head, "user"),
    ):
        with pytest.raises(ValueError):
            add()
    story.delete(prompt := session.story.head)
    session.story.move_to(story.add_token(prompt, token, ORIGIN))
    assert reopened(session).story.text() == "ax"


def typed(*texts):
    session = Session.new("")
    editor = BranchEditor(session.story)
    for text in texts:
        editor.set_prompt(text)
    tree = session.story.tree
    return [node.text for node in tree.root.live_children if node.text], [node.text for node in tree.deleted]


def test_typing_a_prompt_makes_no_branches_and_erasing_it_is_never_final():
    sentence = "It was a dark and stormy night"
    letters = [sentence[:length] for length in range(1, len(sentence) + 1)]
    assert typed(*letters[:9], *letters[7:4:-1], *letters[6:]) == ([sentence], [])
    assert typed(*letters, "", "Hi") == ([sentence, "Hi"], [])
    assert typed(*letters, "H", "Hi") == ([sentence, "Hi"], [])
    assert typed(*letters, *letters[-2::-1], "", "Hi") == (["Hi"], [sentence])


def test_a_line_that_begins_with_an_unfinished_character_keeps_it_as_the_text_grows():
    passage, grown, fresh = Passage(), TokenLayout(), TokenLayout()
    for piece in (b"=" * 10, b"\xe4\xbd", *[b" word"] * 8):
        passage.tokens.append(Token(0, piece))
        grown.update(passage, 10)
    fresh.update(passage, 10)
    assert grown.lines == fresh.lines
