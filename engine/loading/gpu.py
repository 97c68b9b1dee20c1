"""Starting a model on a GPU, with the first recipe that proves itself there."""

import contextlib
import hashlib
import json
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from gpt2_play.engine.backends.base import Unusable, working_pages
from gpt2_play.engine.backends.devices import DEVICES, Device
from gpt2_play.engine.backends.machine import free_memory, gigabytes
from gpt2_play.engine.backends.recipes import LADDER, OutOfRange, Recipe
from gpt2_play.engine.backends.torch_backend import TorchBackend, needed_bytes
from gpt2_play.engine.backends.torch_weights import load_weights
from gpt2_play.engine.checkpoints.digest import Fingerprint
from gpt2_play.engine.errors import Cancelled, PlayError, Report, describe
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.sampling.sampler import NotFinite
from gpt2_play.engine.storage import cache_folder, read_json, write_file
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.folding import folding_bytes

from .probe import probe

ENGINE = Path(__file__).parent.parent
PASSED = "passed"
RETRY_AFTER = 7 * 24 * 3600  # seconds; a GPU on which every recipe missed may have had a fault that has passed


class Missed(Exception):
    """A recipe's odds are not right, and would be the same at the next launch."""


def _verdicts_path(checkpoint: Checkpoint, fingerprint: Fingerprint, vocabulary: int, device: Device) -> Path:
    model = fingerprint.digest, checkpoint.config, sorted(checkpoint.tensors), vocabulary
    key = hashlib.sha256(repr((model, device.identity, torch.__version__)).encode())
    for source in sorted(ENGINE.rglob("*.py")):
        key.update(source.read_bytes())
    return cache_folder() / "probes" / f"{key.hexdigest()[:24]}.json"


class Verdicts:
    """What the probe found for each recipe, kept on disk. Errors are not among them, as the next try may succeed."""

    def __init__(self, path: Path, fingerprint: Fingerprint, retries: bool) -> None:
        """`retries` forgets the misses, unless some recipe has passed."""
        self._path, self._fingerprint = path, fingerprint
        self._by_recipe: dict[str, str] = {}
        with contextlib.suppress(PlayError, OSError):  # absent or damaged
            stored = read_json(path)
            is_recent = time.time() - path.stat().st_mtime < RETRY_AFTER
            if PASSED in stored.values() or (is_recent and not retries):
                self._by_recipe = stored

    def of(self, recipe: Recipe) -> str | None:
        return self._by_recipe.get(recipe.name)

    def record(self, recipe: Recipe, verdict: str) -> None:
        self._fingerprint.check_unchanged()
        self._by_recipe[recipe.name] = verdict
        with contextlib.suppress(PlayError):  # then the probe runs at every start
            write_file(self._path, json.dumps(self._by_recipe).encode())


@dataclass
class _Trial:
    device: Device
    checkpoint: Checkpoint
    vocabulary: int
    report: Report

    def first_that_passes(self, verdicts: Verdicts) -> TorchBackend:
        for recipe in LADDER:
            verdict = verdicts.of(recipe)
            if verdict not in (None, PASSED) or not recipe.suits(self.checkpoint.config):
                continue
            try:
                backend = self._start(recipe, is_proven=verdict == PASSED)
            except (Missed, OutOfRange) as miss:
                verdicts.record(recipe, str(miss))
                continue
            if verdict is None:
                verdicts.record(recipe, PASSED)
            return backend
        raise Unusable(verdicts.of(LADDER[-1]))

    def _start(self, recipe: Recipe, is_proven: bool) -> TorchBackend:
        self._check_room(recipe, is_proven)
        weights = load_weights(self.checkpoint, self.vocabulary, self.device.place, recipe, self.report)
        backend = TorchBackend(weights, self.device.captures)
        if not is_proven:
            self._prove(backend)
        backend.reserve(working_pages(self.checkpoint.config))
        Predictor(backend).logits([(0,)])  # a GPU that passed once can be out of order today
        return backend

    def _check_room(self, recipe: Recipe, is_proven: bool) -> None:
        self.device.release()
        config = self.checkpoint.config
        needed, free = needed_bytes(config, recipe), self.device.free_memory()
        if needed > free:
            raise Unusable(
                f"in {recipe.name} the model and its cache need about {gigabytes(needed)} of its memory, "
                f"and {gigabytes(free)} are free"
            )
        reference_bytes = 0 if is_proven else 4 * config.vocabulary * config.width  # its embedding
        needed, free = folding_bytes(config) + reference_bytes, free_memory()
        if needed > free:
            raise Unusable(f"loading needs about {gigabytes(needed)} of main memory, and {gigabytes(free)} are free")

    def _prove(self, backend: TorchBackend) -> None:
        try:
            distance = probe(backend, self.checkpoint, self.vocabulary, self.report)
        except NotFinite as error:
            raise Missed("its output is not a number") from error
        if not distance.passes:
            raise Missed(
                f"its odds differ from the CPU's (mean KL {distance.kl:.1e}, largest error {distance.error:.1e})"
            )


def start(
    asked: str, checkpoint: Checkpoint, fingerprint: Fingerprint, vocabulary: int, report: Report
) -> TorchBackend:
    """Raises `Unusable` for whatever goes wrong on the device that was `asked` for, and then holds nothing there."""
    device = None
    try:
        device = DEVICES["cuda" if asked == "auto" else asked]()
        path = _verdicts_path(checkpoint, fingerprint, vocabulary, device)
        verdicts = Verdicts(path, fingerprint, retries=asked != "auto")
        return _Trial(device, checkpoint, vocabulary, report).first_that_passes(verdicts)
    except Exception as error:
        failure = _without_frames(error)
    if device:
        with contextlib.suppress(RuntimeError):  # after some errors CUDA refuses everything
            device.release()
    raise failure


def _without_frames(error: Exception) -> Exception:
    """An error to raise in this one's place, whose traceback would keep the weights on the GPU."""
    if isinstance(error, Cancelled | Unusable):
        return type(error)(*error.args)
    if isinstance(error, torch.OutOfMemoryError) or isinstance(error.__cause__, torch.OutOfMemoryError):
        return Unusable("it ran out of memory")
    if isinstance(error, PlayError) and not isinstance(error, NotFinite):
        return PlayError(str(error))  # the checkpoint is damaged or has changed, which is no fault of the GPU
    return Unusable(describe(error))
