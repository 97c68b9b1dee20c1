"""A model on a server, behind the same requests and events as a local one."""

import queue
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from gpt2_play.engine.errors import PlayError, Report
from gpt2_play.engine.generation.stop_filter import StopFilter
from gpt2_play.engine.protocol.events import Generation, Inspected, Progress, Scored, Started, Usage
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef
from gpt2_play.engine.protocol.prompts import Prompt, Text, Turn
from gpt2_play.engine.protocol.requests import Inspect, Query, Row, ScoreFile, ScoreSpan
from gpt2_play.engine.protocol.settings import Settings, suggestion
from gpt2_play.engine.protocol.steps import Controls, Steps
from gpt2_play.engine.protocol.tokens import Token

from . import replies, requests
from .client import Client, Inbox, Stream, TooLong
from .specials import SpecialTokens

VOCABULARY = "server"
PATIENCE = 0.02  # seconds that one step waits for the network
BROKEN_ENDINGS = ("abort", "error", "content_filter")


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
    stop_filter: StopFilter
    written: bytes = b""  # by this run
    counted: int = 0  # tokens that the server says it has made for the open stream
    is_count_exact: bool = True
    fault: str | None = None  # raised once the tokens that came with it are out


class RemoteRunner:
    def __init__(self, model: ModelRef, server: str | None, report: Report) -> None:
        if server is None:
            raise PlayError(
                f"{model.label} runs on a server; start gpt2-play with --server URL, or choose another model"
            )
        self._client = Client(server)
        try:
            self._connect(model, report)
        except BaseException:
            self.close()
            raise

    def _connect(self, model: ModelRef, report: Report) -> None:
        began = time.perf_counter()
        report(f"Connecting to {self._client.host}", None)
        try:
            served = {str(entry["id"]): entry for entry in self._client.get("v1/models")["data"]}
            self._name = model.name or next(iter(served))
        except (LookupError, TypeError, StopIteration):
            raise self._client.failure("lists no models") from None
        if self._name not in served:
            raise self._client.failure(f"has no model {self._name!r}; {suggestion(self._name, served)}")
        entry = served[self._name]
        facts = entry["meta"] if isinstance(entry.get("meta"), dict) else {}
        self._kind = str(entry.get("owned_by"))
        self._specials = SpecialTokens(self._client, self._kind, self._name)
        self.info = ModelInfo(
            replace(model, name=self._name),
            self._client.host,
            VOCABULARY,
            context=replies.count(entry.get("max_model_len")) or replies.count(facts.get("n_ctx")) or None,
            parameters=replies.count(facts.get("n_params"), limit=2**63),
            has_chat_template=True,
            load_ms=1e3 * (time.perf_counter() - began),
            notes=requests.NOTES.get(self._kind, requests.UNKNOWN_KIND_NOTES),
        )

    def is_stale(self) -> bool:
        return True

    def forget(self) -> None:
        """The server keeps its own caches in order."""

    def close(self) -> None:
        self._client.close()

    def generate(self, rows: dict[int, Row], controls: Controls, asked_at: float) -> Steps[Generation]:
        inbox, lanes = Inbox(), dict[Stream, _Lane]()

        def request(lane: _Lane) -> None:
            prompt = (*lane.prompt, Text(lane.written.decode(errors="replace")))
            left = replace(lane.settings, max_tokens=max(lane.settings.max_tokens - lane.stop_filter.count, 1))
            lane.counted = 0
            lanes[
                self._client.stream(self._chunks(*requests.completion(self._kind, self._name, prompt, left)), inbox)
            ] = lane

        try:
            for number, row in rows.items():
                reply = max(place for place, span in enumerate(row.prompt) if not place or isinstance(span, Turn)) + 1
                earlier = requests.plain_text(row.prompt[reply:]).encode()
                request(_Lane(number, row.prompt, row.settings, StopFilter(number, asked_at, earlier)))
            yield [Started(number, self.info, (), requests.plain_text(row.prompt)) for number, row in rows.items()]
            arrivals = _arrivals(inbox)
            while lanes:
                arrival = next(arrivals)
                yield self._advance(lanes[arrival[0]], *arrival[1:]) if arrival and arrival[0] in lanes else []
                for stream, lane in list(lanes.items()):
                    if lane.fault:
                        raise self._client.failure(lane.fault)
                    settings = controls.settings.get(lane.number, lane.settings)
                    if not lane.stop_filter.is_open or settings != lane.settings:  # a server is steered by asking again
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

    def _chunks(self, path: str, body: dict[str, Any]) -> Iterator[Any]:
        """A reply's chunks. This waits on the network, so it runs on a stream's thread."""
        for message in body.get("messages", ()):
            self._specials.check(message["content"])
        has_begun = False
        try:
            for chunk in self._client.chunks(path, body):
                has_begun = True
                yield chunk
        except TooLong:
            # vLLM and SGLang refuse a length that might not fit, where llama-server writes what does.
            room = None if has_begun or body["max_tokens"] <= 1 else self._room(path, body)
            if room is None:
                raise
            yield from self._client.chunks(path, requests.with_length(body, min(room, body["max_tokens"])))

    def _room(self, path: str, body: dict[str, Any]) -> int | None:
        """The tokens that fit after a prompt. Asking for one has the server count it, and cache it for what follows."""
        if self.info.context is None:
            return None
        spare = 1 if self._kind == requests.SGLANG else 0  # some versions refuse to fill the last place
        for chunk in self._client.chunks(path, requests.with_length(body, 1)):
            if isinstance(usage := chunk.get("usage"), dict) and (taken := replies.count(usage.get("prompt_tokens"))):
                return max(self.info.context - taken - spare, 1)
        return None

    def _read(self, arrived: Any) -> replies.Chunk:
        if isinstance(arrived, PlayError):
            raise arrived
        if arrived is None:
            raise self._client.failure("ended its reply before it was whole")
        try:
            return replies.parse(arrived)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise self._client.failure("sent a reply in a shape that is not known here") from None

    def _advance(self, lane: _Lane, at: float, arrived: Any) -> list[Generation]:
        chunk = self._read(arrived)
        tokens, usage, events = chunk.tokens, None, []
        if chunk.generated is None:
            counted = lane.counted + len(tokens)
            lane.is_count_exact &= chunk.has_token_bounds
        else:
            counted = chunk.generated
        if chunk.cached is not None and chunk.prefilled is not None:
            usage = Usage(chunk.cached + chunk.prefilled + counted, chunk.cached)
        unlisted = counted - lane.counted - len(tokens)
        if unlisted > 0:  # llama-server joins the tokens of one character, and gives the odds of only the last
            tokens = [Token(None, token.piece) for token in tokens]
        lane.stop_filter.count += unlisted
        lane.counted = counted
        for token in tokens:
            if lane.stop_filter.is_open:
                lane.written += token.piece
                events += lane.stop_filter.push(token, lane.settings, usage, at=at)
        if chunk.ending and lane.stop_filter.is_open:
            is_short = lane.is_count_exact and lane.stop_filter.count < lane.settings.max_tokens
            if chunk.ending in BROKEN_ENDINGS:
                lane.fault = f"broke off its reply ({chunk.ending})"
            elif chunk.ending == "length" and is_short:
                lane.fault = "has filled its context, so the text cannot go on"
            else:
                events += lane.stop_filter.close("length" if chunk.ending == "length" else "eos")
        return events

    def _collect(self, path: str, body: dict[str, Any]) -> Generator[list[Progress], None, list[Token]]:
        inbox, tokens = Inbox(), []
        stream = self._client.stream(self._chunks(path, body), inbox)
        try:
            for arrival in _arrivals(inbox):
                if arrival:
                    chunk = self._read(arrival[2])
                    tokens += chunk.tokens
                    if chunk.ending:
                        break
                yield []
        finally:
            stream.close()
        return tokens

    def answer(self, query: Query[Any]) -> Steps[Any]:
        if isinstance(query, Inspect):
            greedy = Settings(temperature=0, seed=0, max_tokens=1)
            tokens = yield from self._collect(*requests.completion(self._kind, self._name, query.prompt, greedy))
            yield [Inspected(tokens[0].top if tokens else ())]
        elif isinstance(query, ScoreSpan):
            tokens = yield from self._collect(*requests.echo(self._kind, self._name, query.prompt))
            if b"".join(token.piece for token in tokens) != requests.plain_text(query.prompt).encode():
                raise PlayError("The odds of typed text are unavailable: this server does not score prompts")
            before = len(requests.plain_text(query.prompt[:-1]).encode())
            ends = list(accumulate(len(token.piece) for token in tokens))
            if before and before not in ends:
                raise PlayError("The odds of this text are unavailable: the server joins it to the token before it")
            yield [Scored(tuple(token for token, end in zip(tokens, ends, strict=True) if end > before), self.info)]
        else:
            what = "Scoring a file" if isinstance(query, ScoreFile) else "Tokenizing"
            raise PlayError(f"{what} is unavailable on a server, as it needs the model's tokenizer and all of its odds")
