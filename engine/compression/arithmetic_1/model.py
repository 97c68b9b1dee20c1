"""A model as archives use it: on the CPU kernels with 16-bit weights, whatever else the machine has."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpt2_play.engine.backends.base import Backend
from gpt2_play.engine.checkpoints import hub, lora
from gpt2_play.engine.checkpoints.digest import Fingerprint
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import PlayError, Report
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.loading.assembly import assemble
from gpt2_play.engine.loading.choice import cpu_kernels
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.tokenizing.base import Tokenizer
from gpt2_play.engine.transformer.checkpoint import Checkpoint

from . import tokenizers


@dataclass(frozen=True)
class ArchiveModel:
    model: LanguageModel
    weights_hash: bytes  # of the weights' files and the tokenizer


def _open(model: ModelRef, path: Path, with_adapter: bool, report: Report) -> tuple[Checkpoint, Tokenizer, bytes]:
    checkpoint = open_checkpoint(path, for_archives=True, with_adapter=with_adapter)
    tokenizer = tokenizers.for_model(checkpoint, model.tokenizer, report, model.may_download)
    digest = Fingerprint(checkpoint.files, checkpoint.derivation).digest
    return checkpoint, tokenizer, hashlib.sha256(f"{digest} {tokenizer.fingerprint}".encode()).digest()[:8]


def _open_as_made(
    model: ModelRef, path: Path, made_with: bytes | None, report: Report
) -> tuple[Checkpoint, Tokenizer, bytes]:
    """Release 0.2.0 passed over an adapter beside its base, so its archives need the bare base."""
    folder = path if path.is_dir() else path.parent
    if made_with and (folder / lora.CONFIG).exists():
        with suppress(PlayError):
            if (bare := _open(model, path, False, report))[2] == made_with:
                return bare
    return _open(model, path, True, report)


def load(model: ModelRef, threads: int | None, report: Report, made_with: bytes | None = None) -> ArchiveModel:
    """`made_with` is the `weights_hash` of an archive that is to be opened."""
    if model.remote:
        raise PlayError("Compression is unavailable on a server, as it needs all of the odds, the same to the last bit")
    path = hub.locate(model.name, report, model.may_download)
    checkpoint, tokenizer, weights_hash = _open_as_made(model, path, made_with, report)

    def build_backend(fingerprint: Fingerprint) -> Backend:
        return cpu_kernels(checkpoint, fingerprint, len(tokenizer.pieces), "16-bit", threads, report)

    return ArchiveModel(assemble(model, checkpoint, tokenizer, build_backend)[0], weights_hash)
