"""A model as archives use it: on the CPU kernels with 16-bit weights, whatever else the machine has."""

import hashlib
from dataclasses import dataclass

from gpt2_play.engine.backends.base import Backend
from gpt2_play.engine.backends.cpu.packing import Packing
from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.checkpoints.digest import Fingerprint
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import PlayError, Report
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.loading.assembly import assemble
from gpt2_play.engine.loading.choice import cpu_kernels
from gpt2_play.engine.protocol.models import ModelRef

from . import tokenizers

PACKING = Packing(qkv=16, attn_out=16, up=16, down=16, head=16)


@dataclass(frozen=True)
class ArchiveModel:
    model: LanguageModel
    weights_hash: bytes  # of the weights' files and the tokenizer


def load(model: ModelRef, threads: int | None, report: Report) -> ArchiveModel:
    if model.remote:
        raise PlayError("Compression is unavailable on a server, as it needs all of the odds, the same to the last bit")
    checkpoint = open_checkpoint(hub.locate(model.name, report, model.may_download), for_archives=True)
    tokenizer = tokenizers.for_model(checkpoint, model.tokenizer, report, model.may_download)

    def build_backend(fingerprint: Fingerprint) -> Backend:
        return cpu_kernels(checkpoint, fingerprint, len(tokenizer.pieces), PACKING, threads, report)

    loaded, fingerprint = assemble(model, checkpoint, tokenizer, build_backend)
    return ArchiveModel(loaded, hashlib.sha256(f"{fingerprint.digest} {tokenizer.fingerprint}".encode()).digest()[:8])
