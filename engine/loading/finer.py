"""A model's 16-bit form, for the sweeps of Inside.

Switching a part off, or putting a residual in, takes a model far from the texts that its packing was measured on, and
there rounding can grow tenfold. A sweep is bound by arithmetic, so the wider weights cost it no time.
"""

from dataclasses import replace

from gpt2_play.engine.backends.cpu.backend import CpuBackend
from gpt2_play.engine.checkpoints.digest import Fingerprint
from gpt2_play.engine.errors import PlayError, quiet
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.protocol.models import Options

from .choice import cpu_kernels
from .opening import open_model


def finest_predictor(model: LanguageModel, loaded: Fingerprint, options: Options) -> Predictor:
    """The model's own, if it is no coarser, if memory is short, or if its files have changed since it was loaded."""
    backend = model.predictor.backend
    if not isinstance(backend, CpuBackend) or backend.packing.kl is None or options.precision == "fast":
        return model.predictor
    try:
        checkpoint, tokenizer = open_model(replace(model.info.model, may_download=False), quiet)
        fingerprint = Fingerprint(checkpoint.files, checkpoint.derivation)
        if fingerprint.digest != loaded.digest or checkpoint.config != backend.config:
            return model.predictor
        return Predictor(cpu_kernels(checkpoint, fingerprint, len(tokenizer.pieces), "16-bit", options.threads, quiet))
    except (PlayError, OSError):
        return model.predictor
