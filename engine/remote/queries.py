"""Questions whose answers are whole replies: the odds of the next token, and of text that a server echoes."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import accumulate, islice
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import Inspected, ItemScored, Progress
from gpt2_play.engine.protocol.prompts import Prompt, messages
from gpt2_play.engine.protocol.requests import Item, ScoreItems
from gpt2_play.engine.protocol.steps import Steps
from gpt2_play.engine.protocol.tokens import Token

from .client import TooLong
from .fitting import shortenings
from .replies import Chunk
from .server import Server, plain_text, text_or_ids
from .streams import Inbox, Stream, arrivals

MOST_AT_ONCE = 16  # requests, which the server can batch
PROBE = "a"  # one token in any vocabulary

Waiting = Generator[list[Progress], None, list[Token]]  # empty steps, until it returns tokens


class _Whole(NamedTuple):
    place: int  # among the requests
    tokens: list[Token]
    too_long: TooLong | None = None


def _gather(server: Server, requests: Iterable[Iterator[Chunk]]) -> Generator[_Whole | None, None, None]:
    """Each reply as it ends, and None while there is none."""
    inbox, waiting = Inbox(), enumerate(requests)
    arriving, begun = arrivals(inbox), dict[Stream, _Whole]()
    try:
        while True:
            for place, chunks in islice(waiting, MOST_AT_ONCE - len(begun)):
                stream = server.client.stream(chunks, inbox)
                begun[stream] = _Whole(place, [])
                stream.start()
            if not begun:
                return
            arrival = next(arriving)
            if arrival is None or arrival.stream not in begun:
                yield None
            elif isinstance(arrival.content, TooLong):
                yield begun.pop(arrival.stream)._replace(too_long=arrival.content)
            else:
                chunk = server.client.read(arrival)
                begun[arrival.stream].tokens.extend(chunk.tokens)
                if chunk.ending:
                    arrival.stream.close()
                    yield begun.pop(arrival.stream)
    finally:
        for stream in begun:
            stream.close()


def _collect(server: Server, chunks: Iterator[Chunk]) -> Waiting:
    with closing(_gather(server, [chunks])) as replies:
        while (whole := next(replies)) is None:
            yield []
    if whole.too_long:
        raise whole.too_long
    return whole.tokens


def _next_token(server: Server, prompt: Prompt) -> Waiting:
    for settings in server.inspections:
        if tokens := (yield from _collect(server, server.complete(prompt, settings))):
            return tokens
    return []


def inspect(server: Server, prompt: Prompt, context: int | None) -> Steps[Inspected]:
    """A chat that is too long loses the turns that it would lose for a reply."""
    shorter = shortenings(prompt, context)
    while True:
        try:
            tokens = yield from _next_token(server, prompt)
        except TooLong:
            if (shortened := next(shorter, None)) is None:
                raise
            prompt = shortened.prompt
        else:
            yield [Inspected(next((token.top for token in tokens if token.top), ()))]  # past a mark of thoughts
            return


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


def _item_scored(place: int, item: Item, tokens: list[Token], has_start: bool) -> ItemScored:
    if not _spells(tokens, item.context + item.text):
        return ItemScored(place, problem="the server gave back another text")
    own = _after(tokens[1:] if has_start else tokens, item.context)
    if own is None:
        return ItemScored(place, problem="the server joins its start to the end of its context, in one token")
    predicted = own if has_start or item.context else own[1:]
    if not predicted:
        return ItemScored(place, problem="it has no token with another before it")
    if any(token.logprob is None for token in predicted):
        return ItemScored(place, problem="the server gave no odds for one of its tokens")
    return ItemScored(place, tuple(own))


def score_items(server: Server, query: ScoreItems) -> Steps[ItemScored]:
    """The model's tokenizer decides whether there is a start token, so the server is first tried on one letter."""
    tried = yield from _collect(server, server.echo(PROBE, query.bos))
    if not _spells(tried, PROBE) or tried[0].logprob is not None:
        raise server.cannot_score()
    has_start = len(tried) > 1
    if query.bos and not has_start:
        raise PlayError("The server puts no start token before this model's texts; score with --no-bos, or bos=False")
    if has_start and not query.bos:
        raise PlayError("The server always puts a start token before this model's texts; score with it")
    requests = (server.echo(item.context + item.text, query.bos) for item in query.items)
    with closing(_gather(server, requests)) as replies:
        for whole in replies:
            if whole is None:
                yield []
            elif whole.too_long:
                yield [ItemScored(whole.place, problem="it is too long for the server's context")]
            else:
                yield [_item_scored(whole.place, query.items[whole.place], whole.tokens, has_start)]
