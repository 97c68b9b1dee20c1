"""What has been found out about one token, as the answers to probes come in."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpt2_play.engine.protocol.edits import Edits
from gpt2_play.engine.protocol.insides import (
    Ablated,
    GridColumn,
    HeadKind,
    HeadsLabelled,
    Insides,
    Residuals,
    Source,
    TraceBegun,
    Traced,
)

if TYPE_CHECKING:
    from gpt2_play.engine.arrays import Floats

Finding = Ablated | Source | TraceBegun | Traced | GridColumn | HeadsLabelled | Residuals


@dataclass(repr=False, eq=False)
class Findings:
    """One pass gives the lens, attention and parts; a sweep is empty until it is run."""

    model: str
    edits: Edits
    insides: Insides
    asked: tuple[str, ...] = ()  # the keys that the JSON and the pictures have
    ablate: dict[str, float] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)  # in the order of the text
    trace: list[list[float]] = field(default_factory=list)  # [layer][position]
    other: TraceBegun | None = None  # the prompt that the trace runs on
    grid: list[GridColumn] = field(default_factory=list)  # in the order of the text
    head_kinds: dict[str, HeadKind] = field(default_factory=dict)
    residuals: "Floats | None" = None

    def take(self, finding: Finding) -> None:
        match finding:
            case Ablated():
                self.ablate |= finding.changes
            case Source():
                self.sources.insert(0, finding)
            case TraceBegun():
                self.other = finding
                self.trace = [[] for _ in self.insides.lens]
            case Traced():
                self.trace[finding.layer] += finding.measures.values()
            case GridColumn():
                self.grid.insert(0, finding)
            case HeadsLabelled():
                self.head_kinds = finding.kinds
            case Residuals():
                self.residuals = finding.rows

    def forget(self, sweep: str) -> None:
        """Before a sweep that was stopped begins again."""
        getattr(self, sweep).clear()
        if sweep == "trace":
            self.other = None
