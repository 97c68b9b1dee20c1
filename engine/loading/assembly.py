"""Putting a checkpoint, its tokenizer and a backend together as a language model."""

from collections.abc import Callable

from gpt2_play.engine.backends.base import Backend
from gpt2_play.engine.checkpoints.digest import Fingerprint
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef
from gpt2_play.engine.tokenizing.base import Tokenizer
from gpt2_play.engine.transformer.checkpoint import Checkpoint


def assemble(
    model: ModelRef, checkpoint: Checkpoint, tokenizer: Tokenizer, build_backend: Callable[[Fingerprint], Backend]
) -> tuple[LanguageModel, Fingerprint]:
    """It fails if any of the model's files changes meanwhile, as a checkpoint does in training."""
    sources = checkpoint.sources
    fingerprint = Fingerprint(checkpoint.files, checkpoint.derivation)
    sources.check_unchanged()  # so the fingerprint is of the files whose headers were read
    try:
        backend = build_backend(fingerprint)
    except (PlayError, OSError):
        sources.check_unchanged()  # the likelier cause of what looks like damage
        raise
    sources.check_unchanged()
    context = checkpoint.config.context
    info = ModelInfo(
        model,
        backend.description,
        tokenizer.fingerprint,
        context,
        checkpoint.parameters,
        bool(tokenizer.chat_template),
        stops=tokenizer.stops,
        variant=checkpoint.variant,
        notes=(*checkpoint.notes, *tokenizer.notes, *backend.notes),
        layers=checkpoint.config.layers,
        heads=checkpoint.config.heads,
        has_thinking_switch="enable_thinking" in (tokenizer.chat_template or ""),
    )
    return LanguageModel(info, tokenizer, Predictor(backend), context), fingerprint
