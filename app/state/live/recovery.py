"""Words that are in the session and on no branch: what was deleted, left unfinished, or cleared from the model."""

import hashlib
from dataclasses import dataclass

from gpt2_play.app.state.document import shelf
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.conversation import Conversation
from gpt2_play.app.state.document.outline import prose
from gpt2_play.app.state.document.tree import Node

from . import chatting, edits, writing
from .playground import Playground

EDIT = "edit"


def place_of_edit(branch: Branch, original: str) -> str:
    """An unfinished edit comes back by itself only over the text that it began from."""
    digest = hashlib.sha256(original.encode()).hexdigest()[:12]
    return f"{EDIT} {'chat' if branch.tree.is_chat else 'story'} {digest}"


@dataclass(frozen=True)
class Recoverable:
    branch: Branch  # the story or a chat
    text: str
    source: Node | str | Conversation  # the first node of a deletion, the place of a draft, or a whole chat

    @property
    def words(self) -> int:
        return len(self.text.split())

    @property
    def is_shelved(self) -> bool:
        """Whether it is the examples of a steering, and no text."""
        return isinstance(self.source, str) and self.source.startswith(shelf.SHELF)

    @property
    def is_system_prompt(self) -> bool:
        return isinstance(self.source, str) and self.source.startswith(chatting.OLD_SYSTEM)

    @property
    def kind(self) -> str:
        if isinstance(self.source, str):
            return "steering" if self.is_shelved else "system prompt" if self.is_system_prompt else "unfinished edit"
        return "deleted" if isinstance(self.source, Node) else "deleted chat"


def recoverable(playground: Playground) -> list[Recoverable]:
    """The latest of each kind first."""
    session = playground.session
    found = []
    for place, text in reversed(session.drafts.items()):
        if place.startswith(f"{EDIT} "):
            branch = session.chat if place.startswith(f"{EDIT} chat") else session.story
            found.append(Recoverable(branch, text, place))
        elif place.startswith(chatting.OLD_SYSTEM):
            found.append(Recoverable(session.chat, text, place))
    found += [
        Recoverable(each.branch, prose(each.branch) or each.label, each) for each in session.by_date(deleted=True)
    ]
    for branch in (session.story, *(each.branch for each in session.by_date())):
        found += [Recoverable(branch, branch.tree.text_from(node), node) for node in reversed(branch.tree.deleted)]
    for place, cleared in shelf.shelved(session).items():
        if cleared.has_examples:
            found.append(Recoverable(session.story, " ".join(cleared.toward + cleared.away), place))
    return found


def restore(playground: Playground, lost: Recoverable) -> None:
    """An edit of a story becomes a branch of it, and an edit of a chat joins the message that is being typed."""
    if lost.branch.tree.is_chat:
        chatting.show(playground, next(each for each in playground.session.conversations if each.branch is lost.branch))
    if isinstance(lost.source, Conversation):
        return
    if isinstance(lost.source, Node):
        playground.edit(lost.branch).restore(lost.source)
        return
    if lost.is_shelved:
        edits.bring_back(playground, lost.source)
        return
    if lost.is_system_prompt:
        chatting.set_system_prompt(playground, lost.text)
    elif lost.branch.tree.is_chat:
        place = playground.session.conversation.place
        unsent = playground.draft(place)
        playground.keep_draft(place, f"{unsent}\n{lost.text}" if unsent else lost.text)
    else:
        writing.rewrite(playground, lost.branch, None, lost.text)
    playground.keep_draft(lost.source, "")


def erase(playground: Playground, lost: Recoverable) -> None:
    if isinstance(lost.source, Conversation):
        chatting.erase(playground, lost.source)
    elif isinstance(lost.source, Node):
        playground.edit(lost.branch)
        lost.branch.tree.purge(lost.source)
    else:
        playground.keep_draft(lost.source, "")
        lost.branch.tree.erasures += 1  # or the file would still hold it as it was typed
