"""Which function answers which probe."""

from collections.abc import Callable
from typing import Any

from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.protocol.insides import Ablate, CaptureResiduals, FindSources, LensGrid, LookInside, Probe, Trace
from gpt2_play.engine.protocol.steps import Steps

from . import head_kinds, looking, sweeps


def answer(model: LanguageModel, probe: Probe[Any], for_sweeps: Callable[[], Predictor]) -> Steps[Any]:
    """`for_sweeps` gives what runs them, and may take a few seconds the first time."""
    match probe:
        case LookInside():
            return looking.look_inside(model, probe)
        case LensGrid():
            return looking.lens_grid(model, probe)
        case CaptureResiduals():
            return looking.residuals(model, probe)
        case Ablate():
            return sweeps.ablate(model, probe, for_sweeps)
        case FindSources():
            return sweeps.find_sources(model, probe, for_sweeps)
        case Trace():
            return sweeps.trace(model, probe, for_sweeps)
    return head_kinds.label_heads(model)
