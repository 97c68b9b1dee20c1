"""A model on a server, behind the same requests and events as a local one."""

import queue
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from ..errors import PlayError, Report
from ..protocol import (
    RECORDED_ALTERNATIVES,
    Event,
    Inspect,
    Inspected,
    Model,
    ModelInfo,
    Prompt,
    Query,
    Row,
    Scored,
    ScoreFile,
    ScoreSpan,
    Started,
    Text,
    Token,
    Turn,
    Usage,
)
from ..settings import Settings, suggestion
from ..streams import Outlet, Steering, Steps
from . import replies, requests
from .client import Client, Inbox, Stream

VOCABULARY = "server"
PATIENCE = 0.02  # seconds that one step waits for the network


def _arrivals(inbox: Inbox) -> Iterator[tuple[Stream, float, Any] | None]:
    """What streams send, and None whenever they are silent. It waits only while the worker has nothing else to do."""
    left_at = time.perf_counter()
    while True:
        try:
            arrival = inbox.get(block=time.perf_counter() - left_at < 0.001, timeout=PATIENCE)
        except queue.Empty:
            arrival = None
        left_at = time.perf_counter()
        yield arrival


@dataclass
class _Lane:
    number: int
    prompt: Prompt
    settings: Settings
    outlet: Outlet
    written: bytes = b""  # by this run
    counted: int = 0  # tokens that the server says it has made for the open stream


class RemoteEngine:
    def __init__(self, model: Model, server: str | None, report: Report) -> None:
        if server is None:
            raise PlayError(
                f"{model.label} runs on a server; start gpt2-play with --server URL, or choose another model"
            )
        began, self._client = time.perf_counter(), Client(server)
        report(f"Connecting to {self._client.host}", None)
        try:
            served = {str(entry["id"]): entry for entry in self._client.get("models")["data"]}
            self._name = model.name or next(iter(served))
        except (LookupError, TypeError, StopIteration):
            raise self._client.failure("lists no models") from None
        if self._name not in served:
            raise self._client.failure(f"has no model {self._name!r}; {suggestion(self._name, served)}")
        entry = served[self._name]
        self._kind, facts = entry.get("owned_by", ""), entry.get("meta") or {}
        context, load_ms = entry.get("max_model_len") or facts.get("n_ctx"), 1e3 * (time.perf_counter() - began)
        named = replace(model, name=self._name)
        self.info = ModelInfo(named, self._client.host, VOCABULARY, context, facts.get("n_params"), True, load_ms)

    def is_stale(self) -> bool:
        return True

    def generate(self, rows: dict[int, Row], steering: Steering, asked_at: float) -> Steps:
        inbox, lanes = Inbox(), dict[Stream, _Lane]()

        def request(lane: _Lane) -> None:
            prompt = (*lane.prompt, Text(lane.written.decode(errors="replace")))
            left = replace(lane.settings, max_tokens=max(lane.settings.max_tokens - lane.outlet.count, 1))
            lane.counted = 0
            lanes[Stream(self._client, *requests.completion(self._kind, self._name, prompt, left), inbox)] = lane

        try:
            for number, row in rows.items():
                reply = max(place for place, span in enumerate(row.prompt) if not place or isinstance(span, Turn)) + 1
                earlier = requests.plain_text(row.prompt[reply:]).encode()
                request(_Lane(number, row.prompt, row.settings, Outlet(number, asked_at, earlier)))
            yield [Started(number, self.info, (), requests.plain_text(row.prompt)) for number, row in rows.items()]
            arrivals = _arrivals(inbox)
            while lanes:
                arrival = next(arrivals)
                yield self._advance(lanes[arrival[0]], *arrival[1:]) if arrival and arrival[0] in lanes else []
                for stream, lane in list(lanes.items()):
                    settings = steering.settings.get(lane.number, lane.settings)
                    if not lane.outlet.is_open or settings != lane.settings:  # a server is steered by asking again
                        stream.close()
                        lane.settings = settings
                        del lanes[stream]
                        if lane.outlet.is_open:
                            request(lane)
        except PlayError:
            yield [event for lane in lanes.values() for event in lane.outlet.abandon()]
            raise
        finally:
            for stream in lanes:
                stream.close()

    def _read(self, chunk: Any) -> tuple[list[Token], str | None]:
        """A chunk's tokens, and why the reply ended if it did."""
        if isinstance(chunk, PlayError):
            raise chunk
        if chunk is None:
            raise self._client.failure("ended its reply before it was whole")
        try:
            choice = (chunk["choices"] or [{}])[0]
            text, tokens = (
                replies.text_of(choice),
                replies.listed_tokens(choice.get("logprobs") or {}, RECORDED_ALTERNATIVES),
            )
        except (AttributeError, LookupError, TypeError, ValueError):
            raise self._client.failure("sent a reply in a shape that is not known here") from None
        if text and not tokens:
            raise self._client.failure("sends no log-probabilities, and the playground needs them")
        return replies.spelling(tokens, text), choice.get("finish_reason")

    def _advance(self, lane: _Lane, at: float, chunk: Any) -> list[Event]:
        tokens, ending = self._read(chunk)
        timings, usage, events = chunk.get("timings") or {}, None, []
        counted = timings.get("predicted_n", lane.counted + len(tokens))
        if "cache_n" in timings:
            usage = Usage(timings["cache_n"] + timings["prompt_n"] + counted, timings["cache_n"])
        if (joined := counted - lane.counted - len(tokens)) > 0:
            # llama-server joins the tokens of one character, and gives the odds of only the last.
            tokens = [Token(None, token.piece) for token in tokens]
            lane.outlet.count += joined
        lane.counted = counted
        for token in tokens:
            if lane.outlet.is_open:
                lane.written += token.piece
                events += lane.outlet.push(token, lane.settings, usage, at=at)
        if ending and lane.outlet.is_open:
            if ending == "length" and lane.outlet.count < lane.settings.max_tokens:
                raise self._client.failure("has filled its context, so the text cannot go on")
            events += lane.outlet.close("length" if ending == "length" else "eos")
        return events

    def _collect(self, path: str, body: object) -> Generator[list[Event], None, list[Token]]:
        inbox, tokens = Inbox(), []
        stream = Stream(self._client, path, body, inbox)
        try:
            for arrival in _arrivals(inbox):
                more, ending = self._read(arrival[2]) if arrival else ([], None)
                tokens += more
                if ending:
                    break
                yield []
        finally:
            stream.close()
        return tokens

    def answer(self, query: Query) -> Steps:
        if isinstance(query, Inspect):
            greedy = Settings(temperature=0, seed=0, max_tokens=1)
            tokens = yield from self._collect(*requests.completion(self._kind, self._name, query.prompt, greedy))
            yield [Inspected(tokens[0].top if tokens else ())]
        elif isinstance(query, ScoreSpan):
            tokens = yield from self._collect(*requests.echo(self._kind, self._name, query.prompt))
            before = len(requests.plain_text(query.prompt[:-1]).encode())
            ends = list(accumulate(len(token.piece) for token in tokens))
            if before and before not in ends:
                raise PlayError("The odds of this text are unavailable: the server joins it to the token before it")
            yield [Scored(tuple(token for token, end in zip(tokens, ends, strict=True) if end > before), self.info)]
        else:
            what = "Scoring a file" if isinstance(query, ScoreFile) else "Tokenizing"
            raise PlayError(f"{what} is unavailable on a server, as it needs the model's tokenizer and all of its odds")
