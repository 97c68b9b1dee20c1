"""The one door to a model: for Python programs, the command line, the tests and the benchmarks."""

import gc
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, get_args, get_type_hints

from gpt2_play.app.given_keywords import Setting, check_choice, check_count, edits_of, model_name, settings_of
from gpt2_play.app.given_prompts import (
    GivenPrompt,
    Message,
    conversation,
    noted_prompt,
    one_token,
    prompt_of,
    token_ids,
    with_contexts,
)
from gpt2_play.app.insides.inspection import Inspection
from gpt2_play.app.insides.probing import steps_for
from gpt2_play.app.progress import ProgressLine, note, tell_notes
from gpt2_play.app.results import Collector, Result, Sample, Stream, Timing, Token
from gpt2_play.app.tables.scores import COLUMNS, ScoredItem, Scores, Unit, scored_items
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.events import FileScored, Generated, Generation
from gpt2_play.engine.protocol.insides import LookInside
from gpt2_play.engine.protocol.models import MOST_THREADS, ModelInfo, ModelRef, Options
from gpt2_play.engine.protocol.prompts import Prompt, Text
from gpt2_play.engine.protocol.requests import (
    MAX_ROWS,
    Predict,
    Row,
    ScoreFile,
    ScoreItems,
    Spell,
    Tokenize,
)
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.tokens import MOST_ALTERNATIVES, RECORDED_ALTERNATIVES
from gpt2_play.engine.protocol.windows import ShowWindow, Window
from gpt2_play.engine.worker import pool
from gpt2_play.engine.worker.interface import Runner
from gpt2_play.engine.worker.shared import SharedRunner, as_play_errors

if TYPE_CHECKING:
    from gpt2_play.engine.arrays import Floats

__all__ = ["Inspection", "Model", "PlayError", "Result", "Sample", "Scores", "Stream", "Token", "Window", "load"]

ROWS_AT_ONCE = 16  # of `generate_many`; more gain little, and each holds its own text in the KV cache


def load(
    model: str | os.PathLike[str] | None = None,
    *,
    tokenizer: str | os.PathLike[str] | None = None,
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto",
    backend: Literal["auto", "torch"] = "auto",
    threads: int | None = None,
    precision: Literal["faithful", "fast"] = "faithful",
    server: str | None = None,
    draft: str | os.PathLike[str] = "auto",
    quiet: bool = False,
) -> "Model":
    """Open a model by its short name, hub id, folder or file; or with `server`, by the server's name for it.

    The keywords are the command line's flags. Unless it is `quiet`, slow work shows its progress on stderr.
    """
    options = Options(device, backend, threads, precision, server, model_name(draft) or "auto")
    for name in ("device", "backend", "precision"):
        check_choice(name, getattr(options, name), get_args(get_type_hints(Options)[name]))
    if threads is not None:
        check_count("threads", threads, 1, MOST_THREADS)
    named = ModelRef.chosen(model_name(model), os.fspath(tokenizer) if tokenizer else None, on_server=bool(server))
    with ProgressLine(quiet) as report, as_play_errors():
        runner = pool.load(named, options, report)
    tell_notes(runner.info.notes)
    return Model(runner, quiet)


class Model:
    """A loaded model, from `load`. Any thread may call it, and whatever is wrong with a call is a `PlayError`."""

    def __init__(self, runner: Runner, quiet: bool = False) -> None:
        self._shared = SharedRunner(runner)
        self._quiet = quiet

    @property
    def info(self) -> ModelInfo:
        """Its `context`, its number of `parameters`, what it `runs_on`, and any `notes` of what was guessed."""
        return self._shared.info

    @property
    def runner(self) -> Runner:
        """The engine beneath, for the tests and benchmarks of its parts. It is not a part of the documented API."""
        return self._shared.runner

    def __repr__(self) -> str:
        return f"<Model {self.info.model.label} on {self.info.runs_on}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Free its memory. Calls that are under way in other threads end with an error."""
        self._shared.close()
        gc.collect()  # a runner refers to itself

    def clear_cache(self) -> None:
        """Forget every text that it has read, so that the next call can be timed cold. No result changes."""
        self._shared.forget()

    # Generating

    def generate(
        self,
        prompt: GivenPrompt = "",
        *,
        samples: int = 1,
        top: int = RECORDED_ALTERNATIVES,
        preset: str | None = None,
        continuation_ids: Iterable[int] | None = None,
        notes: str = "",
        authors_note: str = "",
        **settings: Setting,
    ) -> Result:
        """Continue a text or a list of token ids. Sample i has seed + i, and each token lists `top` alternatives."""
        stream = self.stream(
            prompt,
            samples=samples,
            top=top,
            preset=preset,
            continuation_ids=continuation_ids,
            notes=notes,
            authors_note=authors_note,
            **settings,
        )
        for _ in stream:
            pass
        return stream.result

    def chat(
        self,
        messages: Iterable[Message],
        *,
        samples: int = 1,
        top: int = RECORDED_ALTERNATIVES,
        preset: str | None = None,
        **settings: Setting,
    ) -> Result:
        """Reply to messages such as `[{"role": "user", "content": "Hi"}]`, through the model's own template."""
        (result,) = self._run([conversation(messages)], samples, top, settings_of(preset, settings))
        return result

    def stream(
        self,
        prompt: GivenPrompt = "",
        *,
        samples: int = 1,
        top: int = RECORDED_ALTERNATIVES,
        preset: str | None = None,
        continuation_ids: Iterable[int] | None = None,
        notes: str = "",
        authors_note: str = "",
        **settings: Setting,
    ) -> Stream:
        """As `generate`, or as `chat` if it is given messages, but a token at a time."""
        spans = noted_prompt(prompt, notes, authors_note)
        if continuation_ids is not None:
            spans = (*spans, token_ids(continuation_ids))
        rows, collector = self._plan([spans], samples, top, settings_of(preset, settings))
        return Stream(self._generate(rows), collector)

    def generate_many(
        self,
        prompts: Iterable[GivenPrompt],
        *,
        samples: int = 1,
        top: int = RECORDED_ALTERNATIVES,
        preset: str | None = None,
        notes: str = "",
        authors_note: str = "",
        **settings: Setting,
    ) -> Iterator[Result]:
        """What `generate` gives for each prompt, in order. They share passes, and so take far less time."""
        if isinstance(prompts, str):
            raise PlayError("generate_many takes a list of prompts; for one, use generate")
        check_count("samples", samples, 1, MAX_ROWS)
        chosen, pending = settings_of(preset, settings), iter(prompts)
        while together := list(islice(pending, prompts_at_once(samples))):
            yield from self._run(
                [noted_prompt(prompt, notes, authors_note) for prompt in together], samples, top, chosen
            )

    def _plan(self, prompts: list[Prompt], samples: int, top: int, settings: Settings) -> tuple[list[Row], Collector]:
        named = self.info.model
        check_count("samples", samples, 1, MAX_ROWS)
        check_count("top", top, 0, RECORDED_ALTERNATIVES if named.remote else MOST_ALTERNATIVES)
        rows, results = [], []
        for prompt in prompts:
            seeded = settings.seeded()
            own = [Row(named, prompt, seeded.seeded(offset), max(top, 1)) for offset in range(samples)]
            rows += own
            timing = Timing(self.info.load_ms, 0.0, None, None)
            results.append(Result(named.name, seeded, [Sample(row.settings.seed) for row in own], timing))
        return rows, Collector(results, top)

    def _generate(self, rows: list[Row]) -> Generator[list[Generation], None, None]:
        """A long prompt shows its progress, until there are tokens to show."""
        with ProgressLine(self._quiet) as progress:
            for step in self._shared.generate(rows, progress):
                if any(isinstance(event, Generated) for event in step):
                    progress.end()
                yield step

    def _run(self, prompts: list[Prompt], samples: int, top: int, settings: Settings) -> Sequence[Result]:
        rows, collector = self._plan(prompts, samples, top, settings)
        for step in self._generate(rows):
            for event in step:
                collector.take(event)
        return collector.results

    # Reading

    def _refuse_on_server(self, what: str) -> None:
        if self.info.model.remote:
            raise PlayError(f"{what} is unavailable on a server, which gives only its top odds and keeps its tokenizer")

    def tokenize(self, text: str) -> list[int]:
        """The ids of a text where it follows another, so with no start token: `tokenize(" Paris")`."""
        self._refuse_on_server("tokenize")
        if not isinstance(text, str):
            raise PlayError(f"tokenize takes one text, not {type(text).__name__}")
        (tokenized,) = self._shared.answer(Tokenize(self.info.model, (token_ids([0, 0]), Text(text))))
        return list(tokenized.continuation_ids)

    def detokenize(self, ids: Iterable[int]) -> str:
        self._refuse_on_server("detokenize")
        (spelt,) = self._shared.answer(Spell(self.info.model, token_ids(ids).ids))
        return b"".join(spelt.pieces).decode(errors="replace")

    def window(self, prompt: GivenPrompt = "", *, notes: str = "", authors_note: str = "", bos: bool = False) -> Window:
        """Exactly what the model reads to predict the next token: its `text`, its `ids`, and its `parts`."""
        (window,) = self._shared.answer(ShowWindow(self.info.model, noted_prompt(prompt, notes, authors_note), bos))
        return window

    def logprobs(
        self,
        prompt: GivenPrompt = "",
        *,
        bos: bool = False,
        every: bool = False,
        notes: str = "",
        authors_note: str = "",
        **edits: Setting,
    ) -> "Floats":
        """The log-probabilities of the next token, in nats: a NumPy array over the vocabulary.

        With `every`, it has a row for what follows each token of the prompt: [tokens, vocabulary].
        """
        self._refuse_on_server("logprobs")
        with ProgressLine(self._quiet) as progress:
            (predicted,) = self._shared.answer(
                Predict(self.info.model, noted_prompt(prompt, notes, authors_note), bos, every, edits_of(edits)),
                progress,
            )
        return predicted.logprobs

    def score(
        self,
        texts: str | Iterable[str],
        *,
        by: Unit = "item",
        context: str | Iterable[str] | None = None,
        bos: bool = True,
        **edits: Setting,
    ) -> Scores:
        """Flat rows for each text, or for each of its words or tokens, as `docs/tables.md` describes them.

        Each text is read by itself, after the start token and its context. One context serves them all.
        """
        items = with_contexts(texts, context)

        def reporting(scored: Iterator[ScoredItem]) -> Iterator[ScoredItem]:
            with ProgressLine(self._quiet) as progress:
                for number, item in enumerate(scored):
                    if item.problem:
                        progress.clear()
                        note(f"Item {number} is not scored: {item.problem}")
                    progress("Scoring", (number + 1) / len(items))
                    yield item

        return Scores.of(reporting(self.score_lazily(items, by, bos, **edits)), by)

    def score_lazily(
        self, items: Iterable[tuple[str, str]], by: Unit = "item", bos: bool = True, **edits: Setting
    ) -> Iterator[ScoredItem]:
        """`score` for pairs of a text and its context, in memory that does not grow with their number."""
        check_choice("by", by, COLUMNS)
        request = ScoreItems(self.info.model, (), bos, by == "word", edits_of(edits))
        yield from scored_items(items, lambda some: self._shared.answer(replace(request, items=some)))

    def score_file(
        self,
        path: str | os.PathLike[str],
        *,
        window: int | None = None,
        stride: int | None = None,
        bos: bool = False,
        **edits: Setting,
    ) -> Iterator[FileScored]:
        """A long text through a sliding window. Each part has its `tokens`, and the `score` of all so far."""
        return self._shared.answer(ScoreFile(self.info.model, Path(path), window, stride, bos, edits_of(edits)))

    # Looking inside

    def inspect(
        self,
        prompt: GivenPrompt = "",
        *,
        target: str | int | None = None,
        against: str | int | None = None,
        lens: bool = False,
        grid: bool = False,
        attention: bool = False,
        parts: bool = False,
        ablate: bool = False,
        sources: bool = False,
        trace: GivenPrompt | None = None,
        residuals: bool = False,
        notes: str = "",
        authors_note: str = "",
        bos: bool = False,
        **edits: Setting,
    ) -> Inspection:
        """Why the target follows the prompt, as `docs/inside.md` describes. By default it has lens and parts."""
        views = {"lens": lens, "grid": grid, "attention": attention, "head_kinds": attention, "parts": parts}
        views |= {"ablate": ablate, "sources": sources, "trace": trace is not None}
        asked = tuple(view for view, is_asked in views.items() if is_asked) or ("lens", "parts")
        spans = noted_prompt(prompt, notes, authors_note)
        look = LookInside(self.info.model, spans, bos, edits_of(edits), one_token(target), one_token(against))
        with ProgressLine(self._quiet) as progress:
            (insides,) = self._shared.answer(look, progress)
            found = Inspection(self.info.model.name, look.edits, insides, asked)
            other = () if trace is None else prompt_of(trace)
            for activity, probe in steps_for(
                [*asked, "residuals"] if residuals else asked, look, found.target.id, other
            ):
                for finding in self._shared.answer(probe, progress):
                    found.take(finding)
                    progress(activity, getattr(finding, "done", None))
        return found


def prompts_at_once(samples: int) -> int:
    return max(ROWS_AT_ONCE // samples, 1)
