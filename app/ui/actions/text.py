"""Commands that generate, branch and inspect."""

from functools import partial

from gpt2_play.app import display, tints
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.editing import BranchEditor
from gpt2_play.app.state.document.manuscript import Manuscript
from gpt2_play.app.state.document.tree import Node
from gpt2_play.app.state.live import recovery, revising, writing
from gpt2_play.app.ui.dialogs.dialog import Ask, Write
from gpt2_play.app.ui.dialogs.proposals import Proposals
from gpt2_play.app.ui.host import Host
from gpt2_play.app.ui.widgets.odds_table import OddsTable
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Event, Failed, Scored
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.protocol.requests import ScoreSpan
from gpt2_play.engine.protocol.tokens import Token

LOOKED_UP = 12  # tokens that are listed one by one
TYPING_NOTE = "Most words begin with a space. \\n is a new line."
EDITING = {  # by the turn's role: the dialog's title, and what follows from the edit
    None: ("Edit", ""),
    "user": ("Edit your message", "It gets a new reply. "),
    "assistant": ("Edit the reply", "The later turns stay. "),
    "system": ("Edit the system prompt", "The later turns stay. "),
}


def generate(host: Host) -> None:
    writing.generate(host.playground)


def another(host: Host) -> None:
    writing.another(host.playground)


def step(host: Host) -> None:
    writing.step(host.playground)


def stop(host: Host) -> None:
    host.playground.stop_everything()


def trim_prompt(host: Host) -> None:
    session = host.playground.session
    host.playground.edit(session.story).set_prompt(session.prompt.rstrip(" "))


def alternatives(host: Host) -> None:
    host.require_branch()
    host.screen.query_one(OddsTable).focus()


def pick(host: Host, row: int) -> None:
    host.require_branch()
    writing.pick(host.playground, row)
    host.view.tokens.focus()


def propose(host: Host) -> None:
    branch = host.branch
    accept = partial(writing.accept_proposal, host.playground, branch)
    first = writing.propose(host.playground)
    more = partial(writing.propose_more, host.playground, first[0])
    host.open(Proposals(first, host.playground.scale, accept, more, host.keymap.label("propose")))


def hold_still(host: Host) -> Branch:
    """The branch, with the model stopped, so that its tokens are the same when a dialog closes."""
    branch = host.branch
    host.playground.stop()
    return branch


def type_here(host: Host) -> None:
    def accept(typed: str) -> None:
        writing.type_here(host.playground, display.unescaped(typed))

    hold_still(host)
    host.open(Ask("Type your own", accept, " ", TYPING_NOTE, selected=False))


def edit(host: Host) -> None:
    branch = hold_still(host)
    turn = writing.turn_to_edit(branch)
    text = branch.text(*writing.editable(branch, turn))
    accept = partial(writing.rewrite, host.playground, branch, turn)
    place = recovery.place_of_edit(branch, text)
    title, then = EDITING[turn.role if turn else None]
    host.open(Write(title, accept, text, f"{then}The old text stays as a branch.", place))


def _flip(host: Host, direction: int) -> None:
    if not host.playground.edit(host.branch).flip(direction):
        host.say("There is no other branch at or before the cursor")


def previous_sibling(host: Host) -> None:
    _flip(host, -1)


def next_sibling(host: Host) -> None:
    _flip(host, 1)


def _history(host: Host) -> BranchEditor | Manuscript:
    return revising.manuscript(host.playground) if host.playground.desk else host.playground.edit(host.branch)


def undo(host: Host) -> None:
    if not _history(host).undo():
        host.say("There is nothing to undo")


def redo(host: Host) -> None:
    if not _history(host).redo():
        host.say("There is nothing to redo")


def delete_from(host: Host, branch: Branch, node: Node) -> None:
    words = display.counted(len(branch.tree.text_from(node).split()), "word")
    host.playground.edit(branch).delete(node)
    host.say(
        f"Deleted {words}. {host.keymap.label('undo')} undoes that, and so does “Restore deleted text” at any time."
    )


def delete(host: Host) -> None:
    branch = host.branch
    if (node := host.playground.edit(branch).deletable()) is None:
        raise PlayError("Put the cursor where the text should end; a whole prompt is deleted in the tree")
    if node.parts and branch.cursor is not None:
        words = display.counted(len(branch.text(branch.cursor).split()), "word")
        host.playground.edit(branch).delete_from(branch.cursor)
        host.say(f"Deleted {words}. {host.keymap.label('undo')} undoes that.")
        return
    delete_from(host, branch, node)


def surprise(host: Host) -> None:
    if not host.view.tokens.passage.to_next_surprise():
        host.say("No token here has odds yet")


def tint(host: Host) -> None:
    scale = host.playground.scale
    place = 0 if scale is tints.TOKENS else tints.SCALES.index(scale) + 1
    host.playground.scale = tints.SCALES[place % len(tints.SCALES)]


def show_tokens(host: Host) -> None:
    host.playground.scale = tints.PROBABILITY if host.playground.scale is tints.TOKENS else tints.TOKENS


def look_up(host: Host) -> None:
    branch = hold_still(host)

    def handle(event: Event[Scored]) -> None:
        if isinstance(event, Failed):
            dialog.tell(event.message, is_problem=True)
        elif isinstance(event, Scored) and event.tokens and all(token.logprob is not None for token in event.tokens):
            whole = Token(None, b"", sum(token.logprob or 0 for token in event.tokens))
            rows = [(display.token_label(token.piece), token) for token in event.tokens[:LOOKED_UP]]
            rows.append(("all together", whole))
            dialog.tell("\n".join(f"{label:<15} {' · '.join(display.token_numbers(token))}" for label, token in rows))

    def ask(text: str) -> None:
        prompt = (*branch.prompt(branch.position), Text(display.unescaped(text)))
        model, settings = branch.setup.model, branch.setup.settings
        host.playground.jobs.submit("look up", ScoreSpan(model, prompt, settings.bos, settings.edits), handle)

    dialog = Ask("The odds of a continuation at the cursor", ask, " ", TYPING_NOTE, selected=False, closes=False)
    host.open(dialog)
