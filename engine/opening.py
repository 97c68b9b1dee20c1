"""From a model's name to its checkpoint and tokenizer, with no backend."""

from . import hub
from .checkpoints.formats import open_checkpoint
from .checkpoints.model import Checkpoint
from .errors import Report
from .protocol import Model
from .tokenizing import archival, files
from .tokenizing.base import Tokenizer


def open_model(model: Model, report: Report, for_archives: bool = False) -> tuple[Checkpoint, Tokenizer]:
    checkpoint = open_checkpoint(hub.locate(model.name, report, model.may_download), for_archives)
    find_tokenizer = archival.for_model if for_archives else files.for_model
    return checkpoint, find_tokenizer(checkpoint, model.tokenizer, report, model.may_download)
