"""The commands of Chat."""

from dataclasses import replace
from functools import partial

from gpt2_play.app import display
from gpt2_play.app.state.document import conversation, replies
from gpt2_play.app.state.document.conversation import Conversation
from gpt2_play.app.state.document.replies import CodeBlock, Reply
from gpt2_play.app.state.files import exports
from gpt2_play.app.state.live import chatting, writing
from gpt2_play.app.ui.dialogs.conversations import ConversationBrowser
from gpt2_play.app.ui.dialogs.dialog import Ask, Write
from gpt2_play.app.ui.dialogs.lists import Choose, entry
from gpt2_play.app.ui.host import Host
from gpt2_play.engine.errors import PlayError

from . import sharing, text


def send(host: Host) -> None:
    """With no message typed, the last reply goes on."""
    playground = host.playground
    message = playground.draft(playground.session.conversation.place) or ""
    if message.strip():
        chatting.send(playground, message)
    elif playground.session.chat not in playground.being_written:
        writing.generate(playground)


async def go_to_chat(host: Host) -> None:
    """Pressed again, it lists the conversations."""
    if host.playground.tab == "chat":
        await conversations(host)
    else:
        await host.go_to("chat")


def _ask_title(host: Host, chosen: Conversation) -> None:
    note = "With no title, it is named after its first message."
    host.open(Ask("Rename the conversation", partial(chatting.rename, host.playground, chosen), chosen.title, note))


async def conversations(host: Host) -> None:
    await host.go_to("chat")
    host.view.enter()
    host.open(ConversationBrowser(host.playground, partial(_ask_title, host)))


async def new_chat(host: Host) -> None:
    await host.go_to("chat")
    chatting.begin_new(host.playground)
    host.view.enter()


async def system_prompt(host: Host) -> None:
    await host.go_to("chat")
    opened = host.playground.session.conversation
    note = "It holds from the next reply on, and the turns stay. Leave it empty for the model's own."
    accept = partial(chatting.set_system_prompt, host.playground)
    host.open(Write("System prompt", accept, conversation.system_prompt(opened.branch), note, opened.system_place))


async def tokens(host: Host) -> None:
    playground = host.playground
    playground.shows_chat_tokens = not playground.shows_chat_tokens or playground.tab != "chat"
    await host.go_to("chat")
    if playground.shows_chat_tokens:
        host.view.tokens.focus()
    else:
        playground.session.chat.move_cursor(None)
        host.view.enter()


def alternatives(host: Host) -> None:
    if host.playground.shows_chat_tokens:
        text.alternatives(host)
    else:
        host.view.tokens.focus()


def surprise(host: Host) -> None:
    text.surprise(host)
    host.view.tokens.focus()


def delete(host: Host) -> None:
    """From a message's first word, it goes with its heading, unless it has other versions."""
    branch = host.branch
    node = branch.node_at_cursor
    turn = node.parent
    if branch.cursor is not None and turn and turn.role == "user" and not node.has_siblings:
        text.delete_from(host, branch, turn)
    else:
        text.delete(host)


def thoughts(host: Host) -> None:
    host.playground.shows_thoughts = not host.playground.shows_thoughts


async def thinking(host: Host) -> None:
    await host.go_to("chat")
    settings = host.playground.active.setup.settings
    host.playground.change(replace(settings, no_thinking=not settings.no_thinking))
    host.say("The next replies may think first" if settings.no_thinking else "The next replies come without thinking")


def _reply(host: Host) -> Reply:
    branch = host.branch if host.branch.tree.is_chat else host.playground.session.chat
    if (turn := conversation.reply_at_cursor(branch)) is None:
        raise PlayError("There is no reply to copy yet")
    return Reply.of(turn.text(branch))


def _copy(host: Host, copied: str, what: str) -> None:
    """A control character could end a paste, and what follows it would then act in the shell."""
    host.copy_to_clipboard(display.without_controls(copied))
    host.say(f"Copied {what}")


def copy(host: Host) -> None:
    _copy(host, exports.plain(host.branch), "the conversation")


def copy_reply(host: Host) -> None:
    reply = _reply(host)
    _copy(host, (reply.answer or reply.thoughts).rstrip(), "the reply")


def copy_block(host: Host) -> None:
    def lines(block: CodeBlock) -> str:
        return display.counted(block.code.count("\n") + 1, "line")

    def copy(block: CodeBlock) -> None:
        _copy(host, block.code, f"{lines(block)} of code")

    blocks = replies.code_blocks(_reply(host).answer)
    if not blocks:
        raise PlayError("That reply has no block of code")
    if len(blocks) == 1:
        copy(blocks[0])
        return
    rows = [
        (entry(f"{each.language[:12] or 'code'}, {lines(each)}", each.code.strip()[:200], 22), each) for each in blocks
    ]
    host.open(Choose("Copy a block of code", lambda: rows, copy))


def export(host: Host) -> None:
    sharing.ask_where_to_export(host, [(host.playground.session.conversation.label, host.branch)])
