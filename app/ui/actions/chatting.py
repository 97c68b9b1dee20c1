"""The commands of Chat."""

from functools import partial

from gpt2_play.app.state.document.session import MESSAGE
from gpt2_play.app.state.live import writing
from gpt2_play.app.ui.dialogs.dialog import Write
from gpt2_play.app.ui.host import Host


def send(host: Host) -> None:
    """With no message typed, the last reply goes on."""
    message = host.playground.draft(MESSAGE) or ""
    if message.strip():
        writing.send(host.playground, message)
    else:
        writing.generate(host.playground)


async def system_prompt(host: Host) -> None:
    await host.go_to("chat")
    nodes = host.playground.session.chat.nodes
    has_one = len(nodes) > 1 and nodes[0].role == "system"
    text = (nodes[1].text or "") if has_one else ""
    note = "Leave it empty for the model's own. The chat so far stays in the tree."
    accept = partial(writing.set_system_prompt, host.playground)
    host.open(Write("System prompt of a new chat", accept, text, note, place="system prompt"))
