"""What `Model.inspect` returns: the findings under the names of the JSON, and as pictures in a notebook."""

from typing import TYPE_CHECKING, Any, NamedTuple

from gpt2_play.app import records
from gpt2_play.app.results import Alternative
from gpt2_play.engine.protocol import insides, tokens

from . import page, report
from .findings import Findings

if TYPE_CHECKING:
    from gpt2_play.engine.arrays import Floats


def _public(token: tokens.Alternative) -> Alternative:
    return Alternative(token.id, records.text_of(token.piece), token.logprob, token.piece)


def _token_record(token: Alternative) -> dict[str, Any]:
    return {"id": token.id, "text": token.text, "logprob": token.logprob}


class LensRow(NamedTuple):
    logprob: float
    rank: int
    top: list[Alternative]

    @classmethod
    def of(cls, row: insides.LensRow) -> "LensRow":
        return cls(row.logprob, row.rank, list(map(_public, row.top)))

    def to_dict(self) -> dict[str, Any]:
        return {"logprob": self.logprob, "rank": self.rank, "top": list(map(_token_record, self.top))}


class Inspection(Findings):
    """Attributes are named as in the JSON."""

    @property
    def prompt_ids(self) -> list[int]:
        return list(self.insides.ids)

    @property
    def dropped_tokens(self) -> int:
        """From the start of the text, which the model did not see and `prompt_ids` does not have."""
        return self.insides.length - len(self.insides.ids)

    @property
    def target(self) -> Alternative:
        return _public(self.insides.target)

    @property
    def against(self) -> Alternative | None:
        return self.insides.against and _public(self.insides.against)

    @property
    def measure(self) -> float:
        return self.insides.measure

    @property
    def lens(self) -> list[LensRow]:
        return list(map(LensRow.of, self.insides.lens))

    @property
    def attention(self) -> "Floats":
        return self.insides.attention

    @property
    def parts(self) -> dict[str, float]:
        return self.insides.parts

    def to_dict(self) -> dict[str, Any]:
        record = {
            "model": self.model,
            "edits": records.edits(self.edits),
            "prompt_ids": self.prompt_ids,
            "dropped_tokens": self.dropped_tokens,
            "target": _token_record(self.target),
            "against": self.against and _token_record(self.against),
            "measure": self.measure,
        }
        return record | {key: self._record(key) for key in self.asked}

    def _record(self, key: str) -> object:
        match key:
            case "lens":
                return [row.to_dict() for row in self.lens]
            case "attention":
                return self.attention.tolist()
            case "sources":
                return [
                    {name: getattr(word, name) for name in ("text", "start", "end", "change")} for word in self.sources
                ]
            case "grid":
                return [
                    {"position": column.position, "lens": [LensRow.of(row).to_dict() for row in column.lens]}
                    for column in self.grid
                ]
            case "head_kinds":
                return {name: kind._asdict() for name, kind in self.head_kinds.items()}
        return getattr(self, key)

    def __repr__(self) -> str:
        return f"Inspection(target={self.target.text!r}, measure={self.measure:.3f}, with {', '.join(self.asked)})"

    def _repr_html_(self) -> str:
        return page.card(report.pictures(self, page.WIDTH))
