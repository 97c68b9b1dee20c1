"""Questions whose answers are whole replies: the odds of the next token, and of text that a server echoes."""

from collections.abc import Generator, Iterator
from itertools import accumulate

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Inspected, Progress
from gpt2_play.engine.protocol.prompts import Prompt, messages
from gpt2_play.engine.protocol.steps import Steps
from gpt2_play.engine.protocol.tokens import Token

from .replies import Chunk
from .server import Server, plain_text, text_or_ids
from .streams import Inbox, arrivals

Waiting = Generator[list[Progress], None, list[Token]]  # empty steps, until it returns tokens


def _collect(server: Server, chunks: Iterator[Chunk]) -> Waiting:
    inbox, tokens = Inbox(), []
    stream = server.client.stream(chunks, inbox)
    try:
        stream.start()
        for arrival in arrivals(inbox):
            if arrival:
                chunk = server.client.read(arrival)
                tokens += chunk.tokens
                if chunk.ending:
                    break
            yield []
    finally:
        stream.close()
    return tokens


def inspect(server: Server, prompt: Prompt) -> Steps[Inspected]:
    tokens: list[Token] = []
    for settings in server.inspections:
        if tokens := (yield from _collect(server, server.complete(prompt, settings))):
            break
    yield [Inspected(tokens[0].top if tokens else ())]


def _spells(tokens: list[Token], text: str) -> bool:
    return b"".join(token.piece for token in tokens) == text.encode()


def _after(tokens: list[Token], before: str) -> list[Token] | None:
    """The tokens that follow a text, or None if one of them lies across its end."""
    starts = list(accumulate((len(token.piece) for token in tokens), initial=0))
    size = len(before.encode())
    return tokens[starts.index(size) :] if size in starts else None


def score_span(server: Server, prompt: Prompt) -> Waiting:
    if messages(prompt):
        raise PlayError("The odds of typed text are unavailable: a server does not score chats")
    tokens = yield from _collect(server, server.echo(text_or_ids(prompt)))
    if not _spells(tokens, plain_text(prompt)):
        raise server.cannot_score()
    own = _after(tokens, plain_text(prompt[:-1]))
    if own is None:
        raise PlayError("The odds of this text are unavailable: the server joins it to the token before it")
    return [token for token in own if token.piece]
