"""Words that are in the session and on no branch: what was deleted, left unfinished, or cleared from the model."""

import hashlib
from dataclasses import dataclass

from gpt2_play.app.state.document import shelf
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.session import MESSAGE
from gpt2_play.app.state.document.tree import Node

from . import edits, writing
from .playground import Playground

EDIT = "edit"


def place_of_edit(branch: Branch, original: str) -> str:
    """An unfinished edit comes back by itself only over the text that it began from."""
    digest = hashlib.sha256(original.encode()).hexdigest()[:12]
    return f"{EDIT} {'chat' if branch.tree.is_chat else 'story'} {digest}"


@dataclass(frozen=True)
class Recoverable:
    branch: Branch  # the story or the chat
    text: str
    source: Node | str  # the first node of a deletion, or the place of a draft

    @property
    def words(self) -> int:
        return len(self.text.split())

    @property
    def is_shelved(self) -> bool:
        """Whether it is the examples of a steering, and no text."""
        return isinstance(self.source, str) and self.source.startswith(shelf.SHELF)


def recoverable(playground: Playground) -> list[Recoverable]:
    """The latest of each kind first."""
    session = playground.session
    found = []
    for place, text in reversed(session.drafts.items()):
        if place.startswith(f"{EDIT} "):
            branch = session.chat if place.startswith(f"{EDIT} chat") else session.story
            found.append(Recoverable(branch, text, place))
    for branch in (session.story, session.chat):
        found += [Recoverable(branch, branch.tree.text_from(node), node) for node in reversed(branch.tree.deleted)]
    for place, cleared in shelf.shelved(session).items():
        if cleared.has_examples:
            found.append(Recoverable(session.story, " ".join(cleared.toward + cleared.away), place))
    return found


def restore(playground: Playground, lost: Recoverable) -> None:
    """An edit of a story becomes a branch of it, and an edit of a chat joins the message that is being typed."""
    if isinstance(lost.source, Node):
        playground.edit(lost.branch).restore(lost.source)
        return
    if lost.is_shelved:
        edits.bring_back(playground, lost.source)
        return
    if lost.branch.tree.is_chat:
        unsent = playground.session.drafts.get(MESSAGE)
        playground.keep_draft(MESSAGE, f"{unsent}\n{lost.text}" if unsent else lost.text)
    else:
        writing.rewrite(playground, lost.branch, None, lost.text)
    playground.keep_draft(lost.source, "")


def erase(playground: Playground, lost: Recoverable) -> None:
    if isinstance(lost.source, Node):
        playground.edit(lost.branch)
        lost.branch.tree.purge(lost.source)
    else:
        playground.keep_draft(lost.source, "")
        lost.branch.tree.erasures += 1  # or the file would still hold it as it was typed
