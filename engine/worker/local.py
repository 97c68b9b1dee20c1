"""A model that runs on this machine."""

import functools
import time
from dataclasses import replace
from typing import Any

from gpt2_play.engine.analysis.inspection import SpanScorer, inspect, predict, spell, tokenize
from gpt2_play.engine.analysis.items import score_items
from gpt2_play.engine.analysis.scoring import score_file
from gpt2_play.engine.analysis.windows import show_window
from gpt2_play.engine.backends.base import Backend
from gpt2_play.engine.checkpoints.digest import Fingerprint
from gpt2_play.engine.errors import Report
from gpt2_play.engine.generation.loop import generate
from gpt2_play.engine.loading.assembly import assemble
from gpt2_play.engine.loading.choice import build_backend
from gpt2_play.engine.loading.drafter import build_drafter
from gpt2_play.engine.loading.finer import finest_predictor
from gpt2_play.engine.loading.opening import open_model
from gpt2_play.engine.protocol.events import Generation
from gpt2_play.engine.protocol.insides import Probe
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.protocol.prompts import Tokens
from gpt2_play.engine.protocol.requests import (
    Inspect,
    Predict,
    Query,
    Row,
    ScoreFile,
    ScoreItems,
    ScoreSpan,
    Spell,
    Tokenize,
)
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Controls, Steps
from gpt2_play.engine.protocol.windows import ShowWindow


class LocalRunner:
    def __init__(self, model: ModelRef, options: Options, report: Report) -> None:
        began = time.perf_counter()
        checkpoint, tokenizer = open_model(model, report)
        if tokenizer.chat_template:
            from gpt2_play.engine.generation import templates

            templates.warm_up()
        self._sources = checkpoint.sources

        def backend_for(fingerprint: Fingerprint) -> Backend:
            return build_backend(checkpoint, fingerprint, len(tokenizer.pieces), options, report)

        self.model, fingerprint = assemble(model, checkpoint, tokenizer, backend_for)
        self._for_sweeps = functools.cache(lambda: finest_predictor(self.model, fingerprint, options))
        self.model.drafter = build_drafter(self.model, options, report)
        self._warm_up()
        self.info = self.model.info = replace(self.model.info, load_ms=1e3 * (time.perf_counter() - began))
        self._span_scorer = SpanScorer(self.model)

    def _warm_up(self) -> None:
        """Use each lazy part once, so that its start-up counts as loading and not towards the first token."""
        tokenizer = self.model.tokenizer
        tokenizer.encode(tokenizer.pieces[tokenizer.start].decode(errors="ignore"))
        row = Row(self.model.info.model, (Tokens((tokenizer.start,)),), Settings(seed=0, max_tokens=1))
        list(generate(self.model, {0: row}, Controls(), time.perf_counter()))
        self.model.forget()

    def forget(self) -> None:
        self.model.forget()

    def close(self) -> None:
        self.forget()  # which waits for a pass that is still running

    def is_stale(self) -> bool:
        return self._sources.is_stale()

    def generate(self, rows: dict[int, Row], controls: Controls, asked_at: float) -> Steps[Generation]:
        return generate(self.model, rows, controls, asked_at)

    def answer(self, query: Query[Any]) -> Steps[Any]:
        if isinstance(query, Inspect):
            return inspect(self.model, query)
        if isinstance(query, Probe):
            from gpt2_play.engine.analysis.insides.answers import answer  # which costs nothing until it is used

            return answer(self.model, query, self._for_sweeps)
        if isinstance(query, Predict):
            return predict(self.model, query)
        if isinstance(query, ScoreItems):
            return score_items(self.model, query)
        if isinstance(query, ScoreSpan):
            return self._span_scorer.score(query)
        if isinstance(query, ShowWindow):
            return show_window(self.model, query)
        if isinstance(query, Spell):
            return spell(self.model, query)
        if isinstance(query, Tokenize):
            return tokenize(self.model, query)
        assert isinstance(query, ScoreFile)
        return score_file(self.model, query)
