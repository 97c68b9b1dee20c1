"""Drawing a token that does not lead into a banned phrase.

The noise of a draw depends only on the seed, the position and the token, so what would follow a token is known before
it is let out. If that makes a phrase whole, the token is cut and the next in the race takes its place. Nothing is ever
taken back, and a token depends only on the text before it, so streaming, stepping and resuming agree.
"""

from collections.abc import Generator, Sequence

import numpy as np

from gpt2_play.engine.protocol.events import Progress
from gpt2_play.engine.protocol.requests import MAX_ROWS
from gpt2_play.engine.protocol.settings import Settings

from .language_model import LanguageModel, Prediction
from .phrases import Place, Verdict, phrases_of
from .prompts import Encoded

MOST_CUTS = 64  # at one position, after looking ahead; then it is a dead end
SPARE_STEPS = 16  # beyond a token for each byte of a phrase, since white space can stretch one without end
NEGLIGIBLE = 1e-3  # of the odds; tokens that hold less together are followed only if they are drawn
QUICK_REFILLS = 4  # after which it pays to judge the whole vocabulary at once

Looks = Generator[list[Encoded], None, None]
"""Yields the texts that it must look past. The token after each is in `Choice.drawn` when it is resumed."""


class Choice:
    """The draw at one position under bans. It takes what they cut out of the prediction's distribution."""

    def __init__(
        self, model: LanguageModel, text: Encoded, settings: Settings, prediction: Prediction, most_rivals: int
    ) -> None:
        """The sampled odds need the fate of every token that may begin a phrase. Past `most_rivals`, there are none."""
        self.text, self.settings = text, settings
        self.drawn: list[int | None] = []
        self._prediction, self._most_rivals = prediction, most_rivals
        self._stops, self._vocabulary = model.tokenizer.stops, len(model.tokenizer.pieces)
        self._phrases = phrases_of(model.tokenizer, settings.ban)
        self._place = self._phrases.after(text.ids, is_prompt=len(text.ids) == text.continuation)
        self._followed: set[int] = set()

    def cut_completing(self, tokens: Sequence[int] | None = None) -> None:
        """Cut the tokens that make a phrase whole by themselves: any of these, and all that are in the draw."""
        prediction = self._prediction
        while True:
            distribution = prediction.distribution
            is_stuck = distribution.refills > QUICK_REFILLS and not distribution.is_empty
            ids = np.arange(self._vocabulary, dtype=np.int32) if is_stuck else distribution.kept.remaining()
            ids = np.append(ids, np.array(tokens, np.int32)) if tokens else ids
            prediction.distribution = distribution.without(
                ids[self._phrases.verdicts(self._place, ids) == Verdict.COMPLETES]
            )
            if prediction.distribution.refills == distribution.refills:
                return

    def settle(self) -> Looks:
        """Cut until the winner leads into no phrase, and the odds of the tokens that are left are known."""
        prediction, cuts = self._prediction, 0
        while True:
            self.cut_completing()
            rivals = self._rivals() if prediction.has_sampled_odds else []
            if rivals and (self.settings.seed is None or len(self._followed) + len(rivals) > self._most_rivals):
                prediction.has_sampled_odds, rivals = False, []
            winner = prediction.draw()
            tokens = set(rivals) if winner is None else {winner, *rivals} - self._followed
            if not (doomed := (yield from self._follow(sorted(tokens)))):
                return
            cuts += len(doomed)
            hopeless = np.arange(self._vocabulary) if cuts > MOST_CUTS else doomed
            prediction.distribution = prediction.distribution.without(np.array(hopeless, np.int32))

    def _rivals(self) -> list[int]:
        """The tokens that may begin a phrase and have not been followed, except for the least likely."""
        ids, probs = self._prediction.distribution.odds()
        begins = self._phrases.verdicts(self._place, ids) == Verdict.BEGINS
        by_odds = np.argsort(probs[begins], kind="stable")
        matters = np.cumsum(probs[begins][by_odds]) > NEGLIGIBLE
        return [token for token in ids[begins][by_odds][matters].tolist() if token not in self._followed]

    def _follow(self, tokens: list[int]) -> Generator[list[Encoded], None, list[int]]:
        """Those after which plain draws would finish a phrase that began in them, or before."""
        paths: dict[int, tuple[Encoded, Place]] = {}
        for token in tokens:
            place = self._phrases.advance(self._place, token)
            if place and place.is_open and token not in self._stops:
                paths[token] = self.text.followed_by(token), place
        self._followed.update(paths)
        doomed = []
        for _ in range(4 * self._phrases.longest + SPARE_STEPS):
            if not paths:
                break
            yield [text for text, _ in paths.values()]
            for token, drawn in zip(list(paths), self.drawn, strict=True):
                text, place = paths.pop(token)
                if drawn is None:
                    continue
                place = self._phrases.advance(place, drawn, "nowhere")
                if place is None:
                    doomed.append(token)
                elif place.is_open and drawn not in self._stops:
                    paths[token] = text.followed_by(drawn), place
        return doomed


def settle(
    model: LanguageModel, choices: Sequence[Choice], likely_next: Sequence[tuple[Encoded, Settings]] = ()
) -> Generator[list[Progress], None, None]:
    """Look ahead for all choices in the same passes. The first also takes `likely_next`, which then needs none."""
    looks = {choice: choice.settle() for choice in choices}
    while wanted := {choice: texts for choice, look in looks.items() if (texts := next(look, None))}:
        rows = [(text, choice.settings) for choice, texts in wanted.items() for text in texts]
        rows += [row for row in likely_next if row not in rows]
        likely_next = ()
        drawn: list[int | None] = []
        for first in range(0, len(rows), MAX_ROWS):
            predictions = yield from model.predict(rows[first : first + MAX_ROWS])
            drawn += [prediction.draw() for prediction in predictions]
        for choice, texts in wanted.items():
            choice.drawn, drawn = drawn[: len(texts)], drawn[len(texts) :]
        yield []
