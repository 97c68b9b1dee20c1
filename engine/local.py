"""A model that runs on this machine."""

import time
from dataclasses import replace

from .backends.choice import build_backend
from .checkpoints.digest import Fingerprint
from .errors import PlayError, Report
from .generation import generate
from .inspection import SpanScorer, inspect, tokenize
from .language_model import LanguageModel
from .opening import open_model
from .predictor import Predictor
from .protocol import Inspect, Model, ModelInfo, Options, Query, Row, ScoreSpan, Tokenize, Tokens
from .scoring import score_file
from .settings import Settings
from .streams import Steering, Steps


class LocalEngine:
    def __init__(self, model: Model, options: Options, report: Report) -> None:
        began = time.perf_counter()
        checkpoint, tokenizer = open_model(model, report, for_archives=options.precision == "archive")
        if tokenizer.chat_template:
            from . import templates

            templates.warm_up()
        self._sources = checkpoint.sources
        self.fingerprint = Fingerprint(checkpoint.files)
        self._sources.check_unchanged()  # so the fingerprint is of the files whose headers were read
        try:
            backend = build_backend(checkpoint, self.fingerprint, len(tokenizer.pieces), options, report)
        except (PlayError, OSError):
            self._sources.check_unchanged()  # the likelier cause of what looks like damage
            raise
        self._sources.check_unchanged()
        context = checkpoint.config.context
        info = ModelInfo(
            model,
            backend.description,
            tokenizer.fingerprint,
            context,
            checkpoint.parameters,
            bool(tokenizer.chat_template),
            stops=tokenizer.stops,
            notes=(*checkpoint.notes, *tokenizer.notes, *backend.notes),
        )
        self.model = LanguageModel(info, tokenizer, Predictor(backend), context)
        self._warm_up()
        self.info = self.model.info = replace(info, load_ms=1e3 * (time.perf_counter() - began))
        self._span_scorer = SpanScorer(self.model)

    def _warm_up(self) -> None:
        """Use each lazy part once, so that its start-up counts as loading and not towards the first token."""
        tokenizer = self.model.tokenizer
        tokenizer.encode(tokenizer.pieces[tokenizer.start].decode(errors="ignore"))
        row = Row(self.model.info.model, (Tokens((tokenizer.start,)),), Settings(seed=0, max_tokens=1))
        list(generate(self.model, {0: row}, Steering(), time.perf_counter()))
        self.model.predictor.forget()

    def is_stale(self) -> bool:
        return self._sources.first_changed() is not None

    def generate(self, rows: dict[int, Row], steering: Steering, asked_at: float) -> Steps:
        return generate(self.model, rows, steering, asked_at)

    def answer(self, query: Query) -> Steps:
        if isinstance(query, Inspect):
            return inspect(self.model, query)
        if isinstance(query, ScoreSpan):
            return self._span_scorer.score(query)
        if isinstance(query, Tokenize):
            return tokenize(self.model, query)
        return score_file(self.model, query)
