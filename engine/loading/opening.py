"""From a model's name to its checkpoint and tokenizer, with no backend."""

from dataclasses import replace
from pathlib import Path

from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import Report
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.tokenizing import files
from gpt2_play.engine.tokenizing.base import Tokenizer
from gpt2_play.engine.transformer.checkpoint import Checkpoint

UNCHECKED = "The hub could not be asked whether {} comes with an adapter, so it runs as it lies on this disk"


def open_model(model: ModelRef, report: Report) -> tuple[Checkpoint, Tokenizer]:
    path = hub.locate(model.name, report, model.may_download)
    checkpoint = open_checkpoint(path)
    if path != Path(model.name) and hub.may_lack_adapter(path):
        checkpoint = replace(checkpoint, notes=(*checkpoint.notes, UNCHECKED.format(model.name)))
    return checkpoint, files.for_model(checkpoint, model.tokenizer, report, model.may_download)
