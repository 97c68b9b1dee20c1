"""The JSON that the command line prints and the playground exports."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from gpt2_play.engine.protocol.edits import Edits
from gpt2_play.engine.protocol.events import Score
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import Token


def dumps(content: object) -> str:
    """Python would write NaN and Infinity, which are not JSON."""
    return json.dumps(content, allow_nan=False)


def text_of(piece: bytes) -> str:
    return piece.decode(errors="replace")


def text_of_tokens(tokens: Iterable[Token]) -> str:
    return text_of(b"".join(token.piece for token in tokens if not token.ends))


def generated_token(token: Token) -> dict[str, Any]:
    top = [{"id": each.id, "text": text_of(each.piece), "logprob": each.logprob} for each in token.top]
    return scored_token(token) | {"sampled_prob": token.sampled, "top": top}


def _with_lists(values: dict[str, Any]) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


def settings(chosen: Settings) -> dict[str, Any]:
    return _with_lists(asdict(chosen))


def edits(chosen: Edits) -> dict[str, Any] | None:
    return _with_lists(chosen._asdict()) if chosen else None


def scored_token(token: Token) -> dict[str, Any]:
    numbers = {"logprob": token.logprob, "rank": token.rank, "entropy": token.entropy}
    return {"id": token.id, "text": text_of(token.piece)} | numbers


def score(model: str, totals: Score) -> dict[str, Any]:
    keys = ("window", "stride", "scored_tokens", "loss", "perplexity", "bits_per_byte", "seconds")
    return {"model": model} | {key: getattr(totals, key) for key in keys}
