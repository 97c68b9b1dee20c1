"""Choosing what guesses tokens for a model. Only the CPU kernels draft, as only their logits ignore the batch."""

from gpt2_play.engine.backends.base import Backend
from gpt2_play.engine.backends.cpu.backend import CpuBackend
from gpt2_play.engine.backends.cpu.rough import RoughBackend, load_kernels, rough_bytes
from gpt2_play.engine.backends.machine import free_memory, require_memory
from gpt2_play.engine.checkpoints.digest import Fingerprint
from gpt2_play.engine.errors import PlayError, Report
from gpt2_play.engine.generation.drafters import Drafter, SelfDrafter, SiblingDrafter
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.protocol.models import ModelRef, Options

from .assembly import assemble
from .choice import cpu_kernels
from .opening import open_model

# A model drafts for itself only if that spares a step this many bytes, and this share of them.
LEAST_SAVING, LEAST_SHARE = 32_000_000, 0.5


def _is_worth_a_copy(backend: CpuBackend) -> bool:
    return backend.streamed_bytes - rough_bytes(backend) >= max(LEAST_SAVING, LEAST_SHARE * backend.streamed_bytes)


def _own(backend: Backend) -> Drafter | None:
    if not isinstance(backend, CpuBackend) or not _is_worth_a_copy(backend):
        return None

    def build() -> RoughBackend | None:
        has_room = free_memory() > 2 * rough_bytes(backend)  # and as much again for the text
        return RoughBackend(backend, outlives_full=False) if has_room else None

    load_kernels()
    return SelfDrafter(build)


def _sibling(small: ModelRef, model: LanguageModel, options: Options, report: Report) -> Drafter:
    if small.remote:
        raise PlayError("a draft model must be on this machine")
    checkpoint, tokenizer = open_model(small, report)
    if tokenizer.fingerprint != model.tokenizer.fingerprint:
        raise PlayError(f"its vocabulary is not that of {model.info.model.label}, so it cannot draft for it")

    def build(fingerprint: Fingerprint) -> CpuBackend:
        return cpu_kernels(checkpoint, fingerprint, len(tokenizer.pieces), "faithful", options.threads, report)

    full = assemble(small, checkpoint, tokenizer, build)[0].predictor.backend
    assert isinstance(full, CpuBackend)
    require_memory(rough_bytes(full))
    load_kernels()
    return SiblingDrafter(RoughBackend(full, outlives_full=True))


def build_drafter(model: LanguageModel, options: Options, report: Report) -> Drafter | None:
    backend = model.predictor.backend
    if options.draft == "off":
        return None
    if options.draft == "auto" or (small := ModelRef.named(options.draft)).name == model.info.model.name:
        return _own(backend)
    if not isinstance(backend, CpuBackend):
        raise PlayError(f"--draft {small.label} needs the CPU kernels; use --device cpu without --backend")
    try:
        return _sibling(small, model, options, report)
    except PlayError as error:
        raise PlayError(f"--draft {small.label}: {error}") from error
