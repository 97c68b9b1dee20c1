"""What Generate, Another and Step mean in a story, a chat and a comparison."""

from collections.abc import Collection
from dataclasses import replace

from gpt2_play.app.state.document import shelf, turn_editing
from gpt2_play.app.state.document.branch import Branch, Setup
from gpt2_play.app.state.document.conversation import turns
from gpt2_play.app.state.document.tree import Node
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Inspected
from gpt2_play.engine.protocol.tokens import INSPECTED_ALTERNATIVES, RECORDED_ALTERNATIVES, Alternative, Token

from . import comparison, revising
from .playground import Playground
from .whole_words import WholeWordsRun

PROPOSALS, PROPOSAL_LENGTH = 4, 18


def _check_can_continue(branch: Branch, index: int) -> None:
    turn = branch.turn_at(index)
    if turn and turn.role != "assistant":
        raise PlayError("The model writes only replies; put the cursor in one, or send a message")
    if turn and index > branch.start_of(turn.depth) and branch.tokens[index - 1].ends:
        raise PlayError("That reply has ended; type a message, or ask for another")


def generate(
    playground: Playground, length: int | None = None, new_seed: bool = True, branch: Branch | None = None
) -> None:
    """Go on from the end of a branch, by default the active one."""
    branch = branch or playground.active
    editor = playground.edit(branch)
    if playground.desk and branch is playground.session.story:
        playground.desk.make_way(at_caret=False)
    editor.mark_undo()
    if branch.tree.is_chat:
        turn = branch.turn_at(len(branch.tokens))
        if turn is None or turn.role == "system":
            raise PlayError("Type a message first")
        if turn.role == "user":
            editor.begin_turn("assistant")
        _check_can_continue(branch, len(branch.tokens))
    elif not branch.nodes:
        editor.set_prompt("")
    if new_seed:
        comparison.reseed([branch.setup], even_locked=False)
    playground.start([branch], length)


def step(playground: Playground) -> None:
    generate(playground, length=1 + playground.steps_owed([playground.active]), new_seed=False)


def _seed(node: Node) -> int | None:
    return node.origin.settings.seed if node.text is None and node.origin and node.origin.settings else None


def another(playground: Playground) -> None:
    """Sample again with a new seed, from the cursor or else from where the last seed began."""
    branch, editor = playground.active, playground.edit()
    playground.check_edits(branch.setup)
    if playground.desk and playground.desk.manuscript.caret < len(playground.desk.manuscript.text):
        playground.desk.make_way(at_caret=True)
    elif branch.cursor is not None and not branch.is_typed(branch.cursor):
        _check_can_continue(branch, branch.cursor)
        editor.go_to(editor.anchor(branch.cursor))
    elif (seed := _seed(branch.head)) is not None:
        editor.go_to(next(node for node in branch.head.lineage() if _seed(node) != seed))
    comparison.reseed([branch.setup], even_locked=True)
    generate(playground, new_seed=False)


def _as_token(alternative: Alternative, inspected: Inspected, stops: Collection[int]) -> Token:
    listed = inspected.alternatives
    place = listed.index(alternative)
    recorded = listed[:RECORDED_ALTERNATIVES]
    if place >= RECORDED_ALTERNATIVES:
        recorded += (alternative,)
    is_in_order = place < min(len(listed) - 1, INSPECTED_ALTERNATIVES)  # the last may lie anywhere
    return Token(
        alternative.id,
        alternative.piece,
        alternative.logprob,
        rank=place + 1 if is_in_order else None,
        entropy=inspected.entropy,
        top=tuple(Alternative(each.id, each.piece, each.logprob, each.special) for each in recorded),
        special=alternative.special,
        ends=alternative.id in stops,
    )


def pick(playground: Playground, row: int) -> None:
    """Put one of the alternatives on show at their position, and go on from it."""
    branch, odds = playground.active, playground.inspector.odds
    if odds.source is None or odds.inspected is None or row >= len(odds.alternatives):
        return
    has_moved = odds.index != branch.position and not playground.is_running
    if has_moved or odds.index > len(branch.tokens) or odds.prompt != branch.prompt(odds.index):
        raise PlayError("The odds at the cursor are still being worked out; pick again in a moment")
    infos = (info for info in playground.infos.values() if info.vocabulary == odds.source.vocabulary)
    stops = {stop for info in infos for stop in info.stops}
    token = _as_token(odds.alternatives[row], odds.inspected, stops)
    playground.edit().pick(odds.index, token, replace(odds.source, settings=None))
    if not token.special:
        generate(playground, new_seed=False)


def type_here(playground: Playground, text: str) -> None:
    branch = playground.active
    if branch.tree.is_chat and not branch.nodes and not text.strip():
        raise PlayError("Type a message first")
    playground.edit().type_at(branch.position, text)
    turn = branch.turn_at(len(branch.tokens))
    if turn is None or (turn.role != "system" and not branch.tokens[-1].ends):
        generate(playground, new_seed=False)


def turn_to_edit(branch: Branch) -> Node | None:
    """The turn at the cursor, or else the last that was typed. A story has none, and its output is edited."""
    if not branch.tree.is_chat:
        return None
    if not branch.nodes:
        raise PlayError("There is nothing to edit yet")
    if branch.cursor is not None or branch.hidden:
        return branch.turn_at(branch.position)
    typed = (node for node in reversed(branch.nodes) if node.role in ("user", "system"))
    return next(typed, branch.nodes[0])


def editable(branch: Branch, turn: Node | None) -> tuple[int, int]:
    """The tokens of a turn, or of a story's output. They move whenever typed text is split anew, so ask afresh."""
    if turn is None:
        return branch.start_of(1), len(branch.tokens)
    start = branch.start_of(turn.depth)
    end = min((index for index in branch.headings() if index >= start), default=len(branch.tokens))
    return start, (end - 1 if branch.tokens[end - 1].ends else end)


def rewrite(playground: Playground, branch: Branch, turn: Node | None, text: str) -> None:
    """An edited message gets a new reply. After an edited reply, the later turns stay."""
    if turn is None:
        revising.manuscript(playground, branch).rewrite(text, spares_prompt=True)
    elif turn.role != "user":
        editor = playground.edit(branch)
        turn_editing.rewrite_reply(editor, next(each for each in turns(branch) if each.node is turn), text)
    elif playground.edit(branch).rewrite(*editable(branch, turn), text):
        generate(playground)


def propose(playground: Playground) -> list[Branch]:
    """Start short continuations from the cursor. They are branches like any other, so none is lost."""
    branch, editor = playground.active, playground.edit()
    if not branch.nodes:
        raise PlayError("There is nothing to continue yet")
    if playground.desk and playground.desk.manuscript.caret == len(playground.desk.manuscript.text):
        playground.desk.make_way(at_caret=False)
    _check_can_continue(branch, branch.position)
    playground.check_edits(branch.setup)
    return _propose_after(playground, branch, editor.anchor(branch.position))


def propose_more(playground: Playground, earlier: Branch) -> list[Branch]:
    """Others, from where an earlier proposal began."""
    return _propose_after(playground, earlier, earlier.nodes[earlier.hidden - 1])


def _propose_after(playground: Playground, branch: Branch, anchor: Node) -> list[Branch]:
    newly_seeded = replace(branch.setup.settings, seed=None).seeded()
    setups = [replace(branch.setup, settings=newly_seeded.seeded(offset)) for offset in range(PROPOSALS)]
    proposals = [Branch(branch.tree, anchor, setup, hidden=anchor.depth) for setup in setups]
    playground.start(proposals, PROPOSAL_LENGTH, WholeWordsRun)
    return proposals


def accept_proposal(playground: Playground, branch: Branch, proposal: Branch) -> None:
    playground.edit(branch).go_to(proposal.head)
    branch.setup.last_seed = proposal.setup.seed
    branch.outcome = proposal.outcome


def set_columns(playground: Playground, setups: list[Setup]) -> None:
    playground.edit()
    playground.session.columns = [comparison.column(playground.session, setup) for setup in setups]


def compare(
    playground: Playground, length: int | None = None, new_seed: bool = True, even_locked: bool = False
) -> None:
    """Run every column from the prompt, as rows of one batch. A step goes on from where each column is."""
    session, columns = playground.session, playground.session.columns
    if length:
        length += playground.steps_owed(columns)
    if not session.replies and not session.story.nodes:
        playground.edit(session.story).set_prompt("")
    start = session.replies.turn if session.replies else session.story.nodes[0]
    for column in columns:
        is_in_place = start in column and column.turn_at(len(column.tokens)) in (None, start)
        playground.edit(column).go_to(column.head if length and is_in_place else start)
    if session.replies:
        columns = [column for column in columns if not column.tokens[-1].ends]
    if new_seed and columns:
        comparison.reseed([column.setup for column in columns], even_locked)
    playground.start(columns, length)


def take_column(playground: Playground, column: Branch) -> None:
    taker, setup = playground.session.compared, column.setup
    playground.edit(taker).go_to(column.head)
    is_locked = taker.setup.settings.seed is not None
    by_hand = playground.presets.made_by_hand(taker.setup.settings.edits, taker.setup.preset)
    shelf.shelve(playground.session, by_hand, unless=setup.settings.edits)
    taker.setup.model = setup.model
    playground.session.conversation.has_own_model |= taker.tree.is_chat
    taker.setup.settings = replace(setup.settings, seed=setup.seed if is_locked else None)
    taker.setup.preset = setup.preset
    taker.setup.last_seed = setup.seed
    taker.setup.is_edited = setup.is_edited
    taker.outcome = replace(column.outcome)
