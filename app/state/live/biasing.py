"""Banning, lowering and raising a token from its row in the odds."""

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.words import BANNED, STRONGEST_BIAS, Bias, biases

from .playground import Playground


def _bias_at(playground: Playground, row: int) -> Bias:
    odds, info = playground.inspector.odds, playground.info
    if row >= len(odds.alternatives) or odds.source is None:
        raise PlayError("There is no token here to ban, lower or raise")
    if info is None or info.vocabulary != odds.source.vocabulary:
        raise PlayError(f"These odds are those of {odds.source.model.label}; open that model to bias its tokens")
    alternative = odds.alternatives[row]
    if not (piece := alternative.full_piece or alternative.piece):
        raise PlayError("That token has no text, so it cannot be named")
    return Bias(piece, biases(playground.active.setup.settings.bias).get(piece, 0.0))


def _set(playground: Playground, bias: Bias) -> None:
    settings = playground.active.setup.settings
    playground.change(settings.changed({"bias": (*settings.bias, bias.entry)}))


def toggle_ban(playground: Playground, row: int) -> None:
    piece, amount = _bias_at(playground, row)
    _set(playground, Bias(piece, 0.0 if amount == BANNED else BANNED))


def nudge(playground: Playground, row: int, step: float) -> None:
    """A banned token starts again from no bias."""
    piece, amount = _bias_at(playground, row)
    moved = step if amount == BANNED else round(amount + step, 6)
    _set(playground, Bias(piece, min(max(moved, -STRONGEST_BIAS), STRONGEST_BIAS)))
