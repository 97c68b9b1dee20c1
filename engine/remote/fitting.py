"""Shortening a chat that a server finds too long. Only the server can count tokens, so each length is tried on it."""

from collections.abc import Iterator
from typing import NamedTuple

from gpt2_play.engine.protocol.prompts import Prompt, messages, without_first_turns

from .server import plain_text

USUAL_CONTEXT = 4096  # tokens, for a server that does not tell its own
TEMPLATE_BYTES = 16  # stand for the few tokens that a template puts around a turn


class Shortened(NamedTuple):
    prompt: Prompt
    dropped_turns: int


def shortenings(prompt: Prompt, context: int | None) -> Iterator[Shortened]:
    """Ever shorter chats, down to the system prompt and the last exchange. A prompt that is no chat has none.

    They are a byte apart for each token of the context, which is about a quarter of it. The cuts are measured from the
    start, so they stay where they are as the chat grows, and the server's cache goes on matching.
    """
    step = context or USUAL_CONTEXT
    turns = [(role, plain_text(tuple(spans))) for role, spans in messages(prompt) if role != "system"]
    last_message = max((place for place, (role, _) in enumerate(turns) if role == "user"), default=0)
    size = 0  # of the turns since the last cut
    for place, (role, text) in enumerate(turns):
        if place and role == "user" and (size >= step or place == last_message):
            yield Shortened(without_first_turns(prompt, place), place)
            size = 0
        size += len(text.encode()) + TEMPLATE_BYTES
