"""From a model's name to its checkpoint and tokenizer, with no backend."""

from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import Report
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.tokenizing import files
from gpt2_play.engine.tokenizing.base import Tokenizer
from gpt2_play.engine.transformer.checkpoint import Checkpoint


def open_model(model: ModelRef, report: Report) -> tuple[Checkpoint, Tokenizer]:
    checkpoint = open_checkpoint(hub.locate(model.name, report, model.may_download))
    return checkpoint, files.for_model(checkpoint, model.tokenizer, report, model.may_download)
