"""A model on a server, behind the same requests and events as a local one."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from gpt2_play.engine.errors import PlayError, Report
from gpt2_play.engine.generation.stop_filter import StopFilter
from gpt2_play.engine.protocol.events import Generation, Scored, Started, Usage
from gpt2_play.engine.protocol.insides import Probe
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef
from gpt2_play.engine.protocol.prompts import Prompt, Text, Turn, split_notes
from gpt2_play.engine.protocol.requests import Inspect, Query, Row, ScoreFile, ScoreItems, ScoreSpan
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Controls, Steps
from gpt2_play.engine.protocol.tokens import Token
from gpt2_play.engine.protocol.windows import ShowWindow, Window, WindowPart

from . import kinds, queries
from .client import Client, TooLong
from .fitting import Shortened, shortenings
from .server import Facts, Server, as_sent, chat_messages, pinned_text, plain_text
from .streams import Arrival, Inbox, Stream, arrivals

VOCABULARY = "server"
BROKEN_ENDINGS = ("abort", "error", "content_filter")


@dataclass
class _Lane:
    number: int
    prompt: Prompt
    settings: Settings
    stop_filter: StopFilter
    shorter: Iterator[Shortened]  # for when the prompt does not fit
    dropped_turns: int = 0
    has_outgrown: bool = False  # the server's context, so the open stream gives no more
    written: bytes = b""  # by this run
    counted: int = 0  # tokens that the server says it has made for the open stream
    is_count_exact: bool = True
    fault: str | None = None  # raised once the tokens that came with it are out

    def shorten(self) -> bool:
        """Returns whether there were turns left to drop."""
        if shortened := next(self.shorter, None):
            self.prompt, self.dropped_turns = shortened
            self.has_outgrown = True
        return shortened is not None


def _parts_sent(prompt: Prompt) -> tuple[WindowPart, ...]:
    """A chat is sent as messages, which the server puts in its own template."""
    turns = [f"{message['role']}: {message['content']}" for message in chat_messages(prompt)]
    parts = WindowPart("pinned", pinned_text(prompt)), WindowPart("text", "\n".join(turns) or plain_text(prompt))
    return tuple(part for part in parts if part.text)


class RemoteRunner:
    def __init__(self, model: ModelRef, server: str | None, report: Report) -> None:
        if server is None:
            raise PlayError(
                f"{model.label} runs on a server; start gpt2-play with --server URL, or choose another model"
            )
        began = time.perf_counter()
        self._client = Client(server)
        try:
            self._server, facts = self._wait_for_model(model.name, report)
        except BaseException:
            self.close()
            raise
        self.info = ModelInfo(
            replace(model, name=self._server.model),
            self._client.host,
            VOCABULARY,
            load_ms=1e3 * (time.perf_counter() - began),
            served=tuple(self._server.served),
            **facts._asdict(),
        )

    def _open(self, name: str) -> Iterator[str | tuple[Server, Facts]]:
        """What it is doing, and then the result."""
        server = kinds.connect(self._client, name)
        server.choose(name)
        yield f"Waiting for {self._client.host} to load {server.model}"
        yield server, server.load()

    def _wait_for_model(self, name: str, report: Report) -> tuple[Server, Facts]:
        """Reporting is what lets the wait be cancelled."""
        inbox = Inbox()
        self._client.stream(self._open(name), inbox).start()
        state, arriving = f"Connecting to {self._client.host}", arrivals(inbox)
        while isinstance(state, str):
            report(state, None)
            if arrival := next(arriving):
                state = self._client.read(arrival)
        return state

    def is_stale(self) -> bool:
        return True

    def forget(self) -> None:
        """A request that was interrupted has hung up by itself, and those of other threads go on."""
        self._server.forget()

    def close(self) -> None:
        self._client.close()

    def generate(self, rows: dict[int, Row], controls: Controls, asked_at: float) -> Steps[Generation]:
        inbox, lanes = Inbox(), dict[Stream, _Lane]()

        def request(lane: _Lane) -> None:
            prompt = (*lane.prompt, Text(lane.written.decode(errors="replace")))
            left = replace(lane.settings, max_tokens=max(lane.settings.max_tokens - lane.stop_filter.count, 1))
            lane.counted, lane.has_outgrown = 0, False
            stream = self._client.stream(self._server.complete(prompt, left), inbox)
            lanes[stream] = lane
            stream.start()

        try:
            for number, row in rows.items():
                _, spans = split_notes(row.prompt)
                reply = max(place for place, span in enumerate(spans) if not place or isinstance(span, Turn)) + 1
                earlier = plain_text(spans[reply:]).encode()
                prompt, stop_filter = as_sent(row.prompt), StopFilter(number, asked_at, earlier)
                request(_Lane(number, prompt, row.settings, stop_filter, shortenings(prompt, self.info.context)))
            yield [Started(number, self.info, (), plain_text(row.prompt)) for number, row in rows.items()]
            arriving = arrivals(inbox)
            while lanes:
                arrival = next(arriving)
                yield self._advance(lanes[arrival.stream], arrival) if arrival and arrival.stream in lanes else []
                for stream, lane in list(lanes.items()):
                    if lane.fault:
                        raise self._client.failure(lane.fault)
                    settings = controls.settings.get(lane.number, lane.settings)
                    is_steered = settings != lane.settings  # a server is steered by asking again
                    if not lane.stop_filter.is_open or is_steered or lane.has_outgrown:
                        stream.close()
                        lane.settings = settings
                        del lanes[stream]
                        if lane.stop_filter.is_open:
                            request(lane)
        except PlayError:
            yield [event for lane in lanes.values() for event in lane.stop_filter.abandon()]
            raise
        finally:
            for stream in lanes:
                stream.close()

    def _advance(self, lane: _Lane, arrival: Arrival) -> list[Generation]:
        if isinstance(arrival.content, TooLong) and lane.shorten():
            return []
        chunk = self._client.read(arrival)
        tokens, usage, events = chunk.tokens, None, []
        if chunk.generated is None:
            counted = lane.counted + len(tokens)
            lane.is_count_exact &= chunk.has_token_bounds
        else:
            counted = chunk.generated
        if chunk.cached is not None and chunk.prefilled is not None:
            usage = Usage(chunk.cached + chunk.prefilled + counted, chunk.cached, dropped_turns=lane.dropped_turns)
        elif lane.dropped_turns:
            usage = Usage(0, 0, dropped_turns=lane.dropped_turns)
        unlisted = counted - lane.counted - len(tokens)
        if unlisted > 0:  # llama-server joins the tokens of one character, and gives the odds of only the last
            tokens = [Token(None, token.piece) for token in tokens]
        lane.stop_filter.count += unlisted
        lane.counted = counted
        for token in tokens:
            if lane.stop_filter.is_open:
                lane.written += token.piece
                events += lane.stop_filter.push(token, lane.settings, usage, at=arrival.at)
        if chunk.ending and lane.stop_filter.is_open:
            is_short = lane.is_count_exact and lane.stop_filter.count < lane.settings.max_tokens
            if chunk.ending in BROKEN_ENDINGS:
                lane.fault = f"broke off its reply ({chunk.ending})"
            elif chunk.ending == "length" and is_short:
                if not lane.shorten():
                    lane.fault = f"has filled its context, so the text cannot go on; {self._client.if_too_long}"
            else:
                events += lane.stop_filter.close("length" if chunk.ending == "length" else "eos")
        return events

    def answer(self, query: Query[Any]) -> Steps[Any]:
        if isinstance(query, Probe) or (isinstance(query, ScoreSpan | ScoreItems) and query.edits):
            raise PlayError(
                "A server shows only what a model concludes; to look inside one or edit it, open it locally"
            )
        if isinstance(query, Inspect):
            yield from queries.inspect(self._server, as_sent(query.prompt), self.info.context)
        elif isinstance(query, ShowWindow):
            yield [Window(_parts_sent(query.prompt), 0, self.info.context)]
        elif isinstance(query, ScoreSpan):
            tokens = yield from queries.score_span(self._server, as_sent(query.prompt))
            yield [Scored(tuple(tokens), self.info)]
        elif isinstance(query, ScoreItems):
            yield from queries.score_items(self._server, query)
        else:
            what = "Scoring a file" if isinstance(query, ScoreFile) else "Tokenizing"
            raise PlayError(f"{what} is unavailable on a server, as it needs the model's tokenizer and all of its odds")
