"""Finding a model's narrowest packing, by measuring it against its own 16-bit form.

The model writes some texts. On the first, groups of matrices are rounded in turn, which shows what a bit is worth in
each, and the bits go where they are worth most. The result is then checked on the other texts.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.fidelity import MOST_ERROR, MOST_KL
from gpt2_play.engine.errors import Report
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.folding import ordered_sum

from .backend import CpuBackend
from .layout import WIDTHS
from .packing import Arrays, Moments, narrowed, pack_wide
from .probing import Distance, Sample, distance, distance_on, samples
from .team import Team

TOLERANCES = {
    "faithful": Distance(MOST_KL, MOST_ERROR, blur=0.04),
    "fast": Distance(kl=2e-3, error=0.15, blur=0.4),
}
# Shares of the tolerated KL. Long texts stray twice as far as the samples, and have more chances of a large error.
LAYERS_SHARE, HEAD_SHARE = 1 / 3, 1 / 5
SMALLEST = 4_000_000  # weights; fewer stay in the processor's cache, where narrowing gains nothing
ATTENTION_CAUTION = 3  # errors in attention grow the most with a text's length
LARGE_SCORES_CAUTION = 4  # such attention, which Inside shows, strays far more than the odds do
TRIAL_BITS = 8  # so coarse that the weights' rounding hides all other
LAYER_WIDTHS = WIDTHS[WIDTHS.index(6) :]
# The cheapest first: bits, and log-probabilities above which a token is scored again with 16.
HEADS = {4: [-9.5], 6: [-9.5], 8: [-9.5, -10.5, -11.5, -12.5], 10: [-10.5], 12: [-10.5]}
SAMPLES = 6  # one for the moments, one for the harms, and the rest for the check
STAGE = "Finding the narrowest packing"


class _Findings(NamedTuple):
    moments: dict[str, Moments]
    harms: dict[str, float]  # the KL that each of the layers' matrices causes at `TRIAL_BITS`


def _layer_sizes(config: Config) -> dict[str, int]:
    return {name: math.prod(shape) for name, shape in config.matrices().items() if name != "head"}


def _moments(backend: CpuBackend, sample: Sample) -> dict[str, Moments]:
    found = {}

    def watch(name: str, rows: Floats) -> None:
        mean = ordered_sum(rows) / np.float32(len(rows))
        found[name] = Moments(mean, ordered_sum(np.square(rows - mean)) / np.float32(len(rows)))

    backend.with_arrays({}, watch).begin(sample.batch)()
    return found


def _groups(config: Config) -> list[list[str]]:
    """The first few layers, the last few, and each kind of matrix in those between."""
    groups, few = defaultdict(list), max(1, config.layers // 10)
    for name in _layer_sizes(config):
        layer, kind = name.split(".")
        groups["first" if int(layer) < few else "last" if int(layer) >= config.layers - few else kind].append(name)
    return list(groups.values())


def _study(backend: CpuBackend, wide: Arrays, tried: Sequence[Sample], report: Report) -> _Findings:
    """Moments flatter the text that they were taken on, so the harms are measured on another."""
    moments, groups = _moments(backend, tried[0]), _groups(backend.config)
    sizes, harms = _layer_sizes(backend.config), dict[str, float]()
    for done, names in enumerate(groups):
        report(STAGE, done / len(groups))
        trial: Arrays = {}
        for name in names:
            trial |= narrowed(wide, name, TRIAL_BITS, moments[name])
        kl = distance_on(backend.with_arrays(trial), tried[1:]).kl
        for name in names:
            caution = ATTENTION_CAUTION if name.endswith(".qkv") else 1
            harms[name] = caution * kl * sizes[name] / sum(sizes[each] for each in names)
    return _Findings(moments, harms)


def allot(harms: dict[str, float], sizes: dict[str, int], allowed_kl: float) -> dict[str, int]:
    """The widths with about the fewest bits in all, whose harms add up to no more than is allowed."""

    def harm(name: str, rung: int) -> float:
        bits = LAYER_WIDTHS[rung]
        return math.ldexp(harms[name], 2 * (TRIAL_BITS - bits)) if bits < 16 else 0.0  # a bit halves the error

    def offer(name: str, rung: int) -> tuple[float, str]:
        cost = (LAYER_WIDTHS[rung + 1] - LAYER_WIDTHS[rung]) * sizes[name]
        return (harm(name, rung + 1) - harm(name, rung)) / cost, name

    rungs = dict.fromkeys(harms, 0)
    offers = sorted(offer(name, 0) for name in harms)
    while offers and not math.fsum(harm(*each) for each in rungs.items()) <= allowed_kl:
        _, name = heapq.heappop(offers)
        rungs[name] += 1
        if LAYER_WIDTHS[rungs[name]] < 16:
            heapq.heappush(offers, offer(name, rungs[name]))
    return {name: LAYER_WIDTHS[rung] for name, rung in rungs.items()}


def _narrow_head(backend: CpuBackend, wide: Arrays, moments: Moments, sample: Sample, limits: Distance) -> Arrays:
    """No arrays, if it needs all of its 16 bits."""
    residual = backend.run_blocks(sample.batch, range(backend.config.layers), None, sample.batch.taps(backend.config))
    for bits, thresholds in HEADS.items():
        head = narrowed(wide, "head", bits, moments)
        for threshold in thresholds:
            head["head.refined_above"] = np.array([threshold])
            logits = backend.with_arrays(head).product("head", np.concatenate(residual), "norm")
            found = distance(sample.logits, logits)
            if found.kl <= limits.kl and found.blur <= limits.blur:
                return head
    return {}


def _narrow_layers(arrays: Arrays, config: Config, findings: _Findings, allowed_kl: float) -> None:
    """A matrix at a time and in place, so that the model is never in memory twice."""
    if config.has_large_scores:
        allowed_kl /= LARGE_SCORES_CAUTION
    for name, bits in allot(findings.harms, _layer_sizes(config), allowed_kl).items():
        if bits < 16:
            arrays |= narrowed(arrays, name, bits, findings.moments[name])


def calibrated(checkpoint: Checkpoint, vocabulary: int, precision: str, team: Team, report: Report) -> Arrays:
    """The packed model. If it was narrowed, the array `kl` holds its distance from the 16-bit form."""
    config, tolerance = checkpoint.config, TOLERANCES[precision]
    if sum(map(math.prod, config.matrices().values())) < SMALLEST:
        return dict(pack_wide(checkpoint, vocabulary, report))
    arrays = dict(pack_wide(checkpoint, vocabulary, report, with_head_table=True))
    backend = CpuBackend(config, arrays, team)
    report(STAGE, 0)
    written = samples(backend, vocabulary, SAMPLES)
    if not all(np.isfinite(sample.logits).all() for sample in written):
        return arrays  # no packing could pass the check, and whatever runs the model will say what is wrong
    tried, held_out = written[:2], written[2:]
    findings, aim = _study(backend, arrays, tried, report), tolerance.kl
    while True:
        head_limits = replace(tolerance, kl=min(HEAD_SHARE * tolerance.kl, aim))
        arrays |= _narrow_head(backend, arrays, findings.moments["head"], tried[1], head_limits)
        _narrow_layers(arrays, config, findings, LAYERS_SHARE * aim)
        report("Checking the packing", None)
        found = distance_on(CpuBackend(config, arrays, team), held_out)
        if found.kl <= tolerance.kl and found.error <= tolerance.error:
            return arrays | {"kl": np.array([found.kl])}
        aim /= 1.3 * max(found.kl / tolerance.kl, (found.error / tolerance.error) ** 2)
        arrays.clear()
        arrays.update(pack_wide(checkpoint, vocabulary, report, with_head_table=True))
        backend = CpuBackend(config, arrays, team)
