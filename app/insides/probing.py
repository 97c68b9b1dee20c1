"""Which probes each view of an inspection needs."""

from collections.abc import Collection
from typing import NamedTuple

from gpt2_play.engine.protocol.insides import (
    Ablate,
    CaptureResiduals,
    FindSources,
    LabelHeads,
    LensGrid,
    LookInside,
    Probe,
    Trace,
)
from gpt2_play.engine.protocol.prompts import Prompt

from .findings import Finding


class Step(NamedTuple):
    activity: str
    probe: Probe[Finding]


def steps_for(views: Collection[str], look: LookInside, target: int | None, other: Prompt = ()) -> list[Step]:
    """What has to be asked after `look`, which found the target."""
    same = look.model, look.prompt, look.bos, look.edits, target, look.against
    steps = {
        "trace": Step("Tracing", Trace(*same, other=other)),  # first, as it may be refused
        "grid": Step("Reading each position", LensGrid(*same)),
        "head_kinds": Step("Finding what kind each head is", LabelHeads(look.model)),
        "ablate": Step("Switching each part off", Ablate(*same)),
        "sources": Step("Leaving each word out", FindSources(*same)),
        "residuals": Step("Reading the residuals", CaptureResiduals(*same)),
    }
    return [step for view, step in steps.items() if view in views]
