"""What generating gives. Attributes are named as in `gpt2-play generate --json`."""

import codecs
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from gpt2_play.engine.protocol import events, tokens
from gpt2_play.engine.protocol.events import Finish, Finished, Generated, Generation, Started
from gpt2_play.engine.protocol.settings import Settings

from . import display, html, records

SHOWN_OF_A_PROMPT = 2000  # characters


class Alternative(NamedTuple):
    id: int | None
    text: str
    logprob: float
    piece: bytes


class Token:
    """A generated token. `logprob` and `entropy` are the model's own, in nats. What a server does not tell is None."""

    __slots__ = ("_made", "entropy", "id", "logprob", "piece", "rank", "sampled_prob", "text")

    def __init__(self, made: tokens.Token, text: str | None = None) -> None:
        self._made = made
        self.id = made.id
        self.text = records.text_of(made.piece) if text is None else text
        self.piece = made.piece  # its bytes, which can be a part of a character
        self.logprob = made.logprob
        self.rank = made.rank
        self.entropy = made.entropy
        self.sampled_prob = made.sampled

    @property
    def top(self) -> list[Alternative]:
        """The likeliest tokens at this position, and this one."""
        return [Alternative(each.id, records.text_of(each.piece), each.logprob, each.piece) for each in self._made.top]

    def to_dict(self) -> dict[str, Any]:
        return records.generated_token(self._made)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Token) and self._made == other._made

    def __hash__(self) -> int:
        return hash(self._made)

    def __repr__(self) -> str:
        return f"Token(id={self.id}, text={self.text!r}, logprob={self.logprob}, rank={self.rank})"


@dataclass(repr=False)
class Sample:
    seed: int | None
    tokens: list[Token] = field(default_factory=list)  # end-of-text is in here, and not in `text`
    finish: Finish | None = None  # None: it was cut short
    dropped_tokens: int = 0  # from the start of the text, which the model no longer saw
    dropped_turns: int = 0  # of a chat, which went whole. A server does not tell their tokens

    @property
    def text(self) -> str:
        return records.text_of_tokens(token._made for token in self.tokens)

    def to_dict(self) -> dict[str, Any]:
        facts = {"seed": self.seed, "text": self.text, "finish": self.finish, "dropped_tokens": self.dropped_tokens}
        return facts | {"tokens": [token.to_dict() for token in self.tokens]}

    def __repr__(self) -> str:
        return f"Sample(seed={self.seed}, text={self.text!r}, finish={self.finish!r})"

    def _passage(self, caption: str, prompt: str = "") -> str:
        facts = [caption, f"seed {self.seed}", display.counted(len(self.tokens), "token")]
        return html.passage(" · ".join(filter(None, facts)), prompt, [token._made for token in self.tokens])

    def _repr_html_(self) -> str:
        return html.card([self._passage("")])


class Timing(NamedTuple):
    load_ms: float
    ttft_ms: float
    ms_per_token: float | None  # None for a single token. These two count steps, not samples.
    tokens_per_second: float | None


@dataclass(repr=False)
class Result:
    model: str
    settings: Settings
    samples: list[Sample]
    timing: Timing
    prompt_ids: list[int] = field(default_factory=list)  # empty on a server
    prompt_text: str = ""  # as the model read it, so with a chat's template
    usage: events.Usage | None = None  # of the context, at the first sample's last token

    @property
    def text(self) -> str:
        """That of the first sample."""
        return self.samples[0].text

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "settings": records.settings(self.settings),
            "prompt_ids": list(self.prompt_ids),
            "samples": [sample.to_dict() for sample in self.samples],
            "timing": self.timing._asdict(),
        }

    def __repr__(self) -> str:
        return f"Result(model={self.model!r}, samples={self.samples!r})"

    def _repr_html_(self) -> str:
        prompt = self.prompt_text
        if len(prompt) > SHOWN_OF_A_PROMPT:
            prompt = "…" + prompt[-SHOWN_OF_A_PROMPT:]
        return html.card(sample._passage(self.model, prompt) for sample in self.samples)


def _with_top(token: tokens.Token, count: int) -> tokens.Token:
    """The `count` likeliest alternatives, and the token itself unless that is none."""
    if len(token.top) <= count:
        return token
    own = [each for each in token.top[count:] if count and (each.id, each.logprob) == (token.id, token.logprob)]
    return token._replace(top=(*token.top[:count], *own[:1]))


class Collector:
    """Fills results in from the events of one batch, whose rows are their samples in order."""

    def __init__(self, results: Sequence[Result], top: int) -> None:
        self.results = results
        self._rows = [(result, sample) for result in results for sample in result.samples]
        self._top = top

    def take(self, event: Generation) -> None:
        result, sample = self._rows[event.row]
        if isinstance(event, Started):
            result.prompt_ids, result.prompt_text = list(event.prompt_ids), event.prompt_text
        elif isinstance(event, Generated):
            sample.tokens.append(Token(_with_top(event.token, self._top)))
            if event.usage:
                sample.dropped_tokens, sample.dropped_turns = event.usage.dropped, event.usage.dropped_turns
            if sample is result.samples[0]:
                result.usage = event.usage
        elif isinstance(event, Finished):
            sample.finish = event.reason
        if isinstance(event, Generated | Finished):
            self._time(result, sample, event.timing)

    def _time(self, result: Result, sample: Sample, timing: events.Timing) -> None:
        """A result has the timing of the sample that took the most steps."""
        if all(len(sample.tokens) >= len(other.tokens) for other in result.samples):
            result.timing = Timing(result.timing.load_ms, *timing, timing.tokens_per_second)


class Stream:
    """The tokens of the first sample, as they come. The model works only while they are being asked for.

    Their texts join to the sample's: a character of several tokens comes with the last, and end-of-text is empty.
    """

    def __init__(self, steps: Generator[Sequence[Generation], None, None], collector: Collector) -> None:
        self.result = collector.results[0]  # all the samples so far, also after an error or an interruption
        self._steps = steps
        self._tokens = self._spell(steps, collector)

    @staticmethod
    def _spell(steps: Iterable[Sequence[Generation]], collector: Collector) -> Generator[Token, None, None]:
        sample = collector.results[0].samples[0]
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        for step in steps:
            known = len(sample.tokens)
            for event in step:
                collector.take(event)
            for token in sample.tokens[known:]:
                is_last = sample.finish is not None and token is sample.tokens[-1]
                yield Token(token._made, decoder.decode(b"" if token._made.ends else token.piece, is_last))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Token:
        return next(self._tokens)

    def close(self) -> None:
        """Stop early. Dropping the stream does the same."""
        self._tokens.close()
        self._steps.close()
