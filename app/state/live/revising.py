"""Changing a story and keeping the rest of it: by keys, under a new prompt, or from a whole new text."""

import re

from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.editing import BranchEditor
from gpt2_play.app.state.document.manuscript import Manuscript
from gpt2_play.app.state.document.parts import Source
from gpt2_play.app.state.document.session import LONGEST_STORY, Session, checked_text
from gpt2_play.app.state.document.tree import Node
from gpt2_play.engine.errors import PlayError

from .desk import Desk
from .playground import Playground

OPENING = re.compile(r"\s*\S[^\n]{0,300}(?<=\S)(?=\s|\Z)")  # a first line, or as many of its words as make a prompt


def begin(playground: Playground, token: int | None) -> Desk:
    playground.stop()
    playground.desk = Desk(playground.editor_of(playground.session.story), token)
    return playground.desk


def manuscript(playground: Playground, branch: Branch | None = None) -> Manuscript:
    """Ready to be changed, with the model stopped."""
    branch = branch or playground.session.story
    editor = playground.edit(branch)
    if playground.desk is None or branch is not playground.session.story:
        return Manuscript(editor)
    playground.desk.manuscript.follow()
    return playground.desk.manuscript


def write(playground: Playground, text: str) -> None:
    """In place of the selection."""
    if playground.desk:
        manuscript(playground).write(checked_text(text))
        playground.desk.note_key()
        playground.inspector.wait_for_typing()


def story_left_behind(story: Branch) -> Node | None:
    """The end of the story that was last written under another prompt, while this one has none."""
    end = story.left_behind
    is_bare = len(story.nodes) == 1 and not story.head.live_children
    return end if is_bare and end and not end.is_hidden else None


def keep_story(playground: Playground) -> None:
    story = playground.session.story
    if (end := story_left_behind(story)) is None:
        raise PlayError("That is for a prompt that you have just changed, and that nothing follows yet")
    earlier = Manuscript(BranchEditor(Branch(story.tree, end, story.setup)))
    manuscript(playground).keep_story_of(earlier)


def session_of(text: str) -> Session:
    """A new one, whose story is this text."""
    if len(text) > LONGEST_STORY:
        raise PlayError(f"A story has up to {LONGEST_STORY:,} characters, and this has {len(text):,}")
    prompt = found[0] if (found := OPENING.match(text)) else ""
    session = Session.new(prompt)
    if rest := text.removeprefix(prompt):
        story = session.story  # a revision is scored around the cursor, and typed text only at its beginning
        story.move_to(story.tree.add_revision(story.head, (Source.typed(rest).whole,)))
    return session
