"""Sending messages, changing a system prompt, and keeping the list of conversations."""

import hashlib
from dataclasses import replace
from functools import partial

from gpt2_play.app.state.document import turn_editing
from gpt2_play.app.state.document.branch import Setup
from gpt2_play.app.state.document.conversation import Conversation, system_prompt
from gpt2_play.app.state.document.session import Replies, checked_text
from gpt2_play.app.state.document.tree import Node
from gpt2_play.app.state.files.library import checked_name

from . import writing
from .playground import Playground

OLD_SYSTEM = "old system "  # begins the places of replaced system prompts among the drafts


def send(playground: Playground, message: str) -> None:
    """While a reply is being written, the message waits its turn."""
    conversation = playground.session.conversation
    playground.check_edits(conversation.branch.setup)
    playground.keep_draft(conversation.place, "")
    conversation.waiting.append(message)
    playground.autosave.note_change()
    playground.after_run = partial(_send_waiting, playground)
    if not any(branch.tree.is_chat for branch in playground.being_written):
        _send_waiting(playground)


def _send_waiting(playground: Playground) -> None:
    conversation = next((each for each in playground.session.conversations if each.waiting), None)
    if conversation:
        editor = playground.edit(conversation.branch)
        editor.mark_undo()
        editor.begin_turn("user", conversation.waiting.pop(0))
        writing.generate(playground, branch=conversation.branch)


def sent_messages(playground: Playground) -> list[str]:
    """The latest first, and this conversation's before those of the others."""
    session = playground.session
    found: list[str] = []
    for conversation in dict.fromkeys([session.conversation, *session.by_date()]):
        nodes = (node for node in reversed(conversation.branch.tree.nodes) if node.text and not node.is_hidden)
        found += reversed(conversation.waiting)
        found += [node.text or "" for node in nodes if node.parent and node.parent.role == "user"]
    return list(dict.fromkeys(found))


def _stop_reply(playground: Playground, conversation: Conversation) -> None:
    """One in another conversation goes on."""
    if any(branch.tree is conversation.branch.tree for branch in playground.being_written):
        playground.stop()


def set_system_prompt(playground: Playground, text: str) -> None:
    """The turns stay. The prompt that it replaces can be restored."""
    conversation = playground.session.conversation
    old = system_prompt(conversation.branch)
    if text == old:
        return
    text = checked_text(text)
    _stop_reply(playground, conversation)
    playground.autosave.note_change()
    turn_editing.leave_system_turn(playground.editor_of(conversation.branch))
    conversation.set_system(text if text.strip() else "")
    if old not in text:
        playground.keep_draft(OLD_SYSTEM + hashlib.sha256(old.encode()).hexdigest()[:12], old)


# The list


def show(playground: Playground, conversation: Conversation) -> None:
    """One that was deleted comes back. A reply that is being written in another goes on."""
    conversation.is_deleted = False
    playground.session.conversation = conversation
    playground.session.replies = None
    playground.autosave.note_change()
    playground.revisit()


def begin_new(playground: Playground) -> None:
    """With the model and the settings of the one that was open."""
    session = playground.session
    old = session.conversation
    new = next((each for each in (old, *session.conversations) if session.is_blank(each)), None)
    new = new or session.add_conversation()
    if new is not old:  # a model that is loading is on trial in the setup that it has
        new.branch.setup, new.has_own_model = replace(old.branch.setup), old.has_own_model
    show(playground, new)


def rename(playground: Playground, conversation: Conversation, title: str) -> None:
    conversation.title = checked_name(title)
    playground.autosave.note_change()


def delete(playground: Playground, conversation: Conversation) -> None:
    """It is only hidden."""
    _stop_reply(playground, conversation)
    playground.session.take_back_waiting(conversation)
    conversation.is_deleted = True
    playground.autosave.note_change()
    if conversation is playground.session.conversation:
        begin_new(playground)


def erase(playground: Playground, conversation: Conversation) -> None:
    playground.session.erase_conversation(conversation)
    playground.autosave.note_change()


# Comparing


def compare_reply(playground: Playground, turn: Node, setups: list[Setup]) -> None:
    """Each column answers the history before the reply, which stays as it is."""
    session = playground.session
    playground.edit(session.chat)
    playground.choose_column(0)
    session.replies = Replies(session.chat.tree, turn)
    for setup in setups:
        session.replies.add(setup)
