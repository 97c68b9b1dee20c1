"""Picking a token: from the odds, or by typing it."""

from collections.abc import Callable, Sequence

from gpt2_play.app import display
from gpt2_play.app.insides.cells import odds
from gpt2_play.engine.protocol.tokens import Alternative

from .lists import Rows, Search, entry

LABEL_WIDTH = 24
Picked = int | str | None


class TokenPicker(Search[Picked]):
    def __init__(
        self, title: str, listed: Sequence[Alternative], unpicked: str, accept: Callable[[Picked], object]
    ) -> None:
        rows = [(entry(display.token_label(each.piece), odds(each.logprob), LABEL_WIDTH), each.id) for each in listed]
        note = "Choose one, or type any other. Most words begin with a space, ␣."
        super().__init__(title, [*rows, (entry(unpicked, "", LABEL_WIDTH), None)], accept, note=note)
        self._listed = listed

    def _matching(self) -> Rows[Picked]:
        """Just what is typed comes first, so that `enter` never takes a longer token that only begins with it."""
        typed = display.unescaped(self._field.text)
        if not typed:
            return self._rows
        spellings = [f" {typed}", typed] if typed[0].isalnum() else [typed]
        exact = [spelling.encode(errors="replace") for spelling in spellings]
        known = {each.piece: row for each, row in zip(self._listed, self._rows, strict=False)}
        rows = [
            known.get(piece) or (entry(display.token_label(piece), "", LABEL_WIDTH), spelling)
            for piece, spelling in zip(exact, spellings, strict=True)
        ]
        rows.sort(key=lambda row: isinstance(row[1], str))
        return rows + [row for piece, row in known.items() if exact[-1].lower() in piece.lower() and piece not in exact]
