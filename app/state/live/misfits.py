"""Edits that a model cannot take. They stay in the settings, for the model that they were made for."""

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import NO_EDITS, Edits
from gpt2_play.engine.protocol.models import ModelInfo

ON_SERVER = "A model on a server cannot be edited"


def check(edits: Edits, info: ModelInfo | None) -> None:
    """Nothing can be said until the model has loaded."""
    if info is None or edits == NO_EDITS:
        return
    if info.layers is None or info.heads is None:
        raise PlayError(ON_SERVER)
    edits.check(info.layers, info.heads)


def explain(edits: Edits, info: ModelInfo | None) -> str:
    """What is wrong and the way out, or nothing."""
    try:
        check(edits, info)
    except PlayError as error:
        if info and info.model.remote:
            return f"{error}. Clear the edits, or open a local model."
        return f"{error}. Change the edits, or clear them."
    return ""
