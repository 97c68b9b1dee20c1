"""The token at the cursor: how to ask a model about it, and what to say when the answer is not just about that."""

import math
from itertools import takewhile

from gpt2_play.app import display, edit_labels
from gpt2_play.app.insides.cells import quoted
from gpt2_play.app.insides.findings import Findings
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.engine.protocol.edits import Edits
from gpt2_play.engine.protocol.insides import FirstTokenOf
from gpt2_play.engine.protocol.models import ModelInfo

SPLIT_ANEW = 8  # tokens of another vocabulary, as one of this model's may span several


def own_token(branch: Branch, index: int, info: ModelInfo | None) -> int | FirstTokenOf | None:
    """There is none at the end, or where another vocabulary has cut a character in two."""
    if index >= len(branch.tokens):
        return None
    origin = branch.origin_at(index)  # typed text has none while it is scored anew
    is_foreign = origin and info and origin.vocabulary != info.vocabulary
    if not is_foreign and (token := branch.tokens[index].id) is not None:
        return token
    nearby = range(index, min(index + SPLIT_ANEW, len(branch.tokens)))
    spelled = b"".join(branch.tokens[at].piece for at in takewhile(lambda at: not branch.heading(at), nearby))
    text = spelled.decode(errors="ignore")
    return FirstTokenOf(text) if text and spelled.startswith(text[0].encode()) else None


def _in_effect(edits: Edits) -> Edits:
    return edits if edits.steers else Edits(edits.off)


def remarks(branch: Branch, index: int, found: Findings, asked: object) -> list[str]:
    """`asked` is the target as it was given."""
    if index >= len(branch.tokens):
        return []
    token, target, said = branch.tokens[index], found.insides.target, []
    if isinstance(asked, FirstTokenOf) and target.piece != token.piece:
        said.append(f"This model splits the text otherwise: it has {quoted(target.piece)} for {quoted(token.piece)}.")
    elif asked is None:
        said.append(f"This model has no token for {quoted(token.piece)}, so this is its likeliest one.")
    written = branch.edits_at(index)
    if not branch.is_typed(index) and _in_effect(written) != _in_effect(found.edits):
        remark = (
            f"These numbers use the edits in force, not those that wrote it ({edit_labels.brief(written) or 'none'})"
        )
        if token.logprob is not None and target.piece == token.piece:
            remark += f" · it had {display.percent(math.exp(token.logprob))}"
        said.append(remark)
    return said
