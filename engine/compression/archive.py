"""The archive: a header, then the coded tokens or the bytes as they are. `docs/file-formats.md` has the layout."""

import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.errors import PlayError, Report
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.storage import MEBIBYTE
from gpt2_play.engine.tokenizing.base import Tokenizer

from .arithmetic_1 import coder
from .arithmetic_1.model import ArchiveModel
from .arithmetic_1.range_coder import Undecodable

MAGIC, VERSION = b"G2P", 1
ARITHMETIC = 1  # the folder `arithmetic_1`
STORED, CRLF, LOCAL_MODEL = 1, 2, 4  # flags
# magic, version, arithmetic, flags, weights, length, tokens, CRC-32 of the original, length of the model's name
HEADER = struct.Struct("<3sBBB8sIIIB")
SIZE_LIMIT = 64 * MEBIBYTE  # which takes most of a day on two cores
ARCHIVE_LIMIT = SIZE_LIMIT + 512
RAW_BYTES = re.compile("([\udc80-\udcff]+)")  # what `surrogateescape` makes of bytes that are not UTF-8
MOST_RAW = 0.2  # a larger share of them means data that no language model helps with


def tokens_of(tokenizer: Tokenizer, content: bytes) -> list[int] | None:
    """Tokens that spell exactly these bytes, or None."""
    parts = RAW_BYTES.split(content.decode(errors="surrogateescape"))
    if sum(map(len, parts[1::2])) > MOST_RAW * len(content):
        return None
    of_byte = {piece[0]: token for token, piece in enumerate(tokenizer.pieces) if len(piece) == 1}
    tokens: list[int] = []
    try:
        for index, part in enumerate(parts):
            tokens += (
                [of_byte[ord(raw) - 0xDC00] for raw in part] if index % 2 else tokenizer.encode(part, opening=False)
            )
    except (KeyError, PlayError):
        return None
    return tokens if coder.spell(tokenizer, tokens) == content else None


def compress(loaded: ArchiveModel, content: bytes, report: Report) -> bytes:
    is_crlf = 0 < content.count(b"\r\n") == content.count(b"\n")
    report("Tokenizing", None)
    tokens = tokens_of(loaded.model.tokenizer, content.replace(b"\r\n", b"\n") if is_crlf else content)
    coded = coder.encode(loaded.model, tokens, report) if tokens else content
    flags, count, body = (
        (CRLF * is_crlf, len(tokens), coded) if tokens and len(coded) < len(content) else (STORED, 0, content)
    )
    model = loaded.model.info.model
    if Path(model.name).is_absolute():
        flags |= LOCAL_MODEL
        recorded = model.label  # of a path only its end, as archives are passed around
    else:
        recorded = hub.lasting_name(model.name)
    name = recorded.encode(errors="replace")[:255]
    header = HEADER.pack(
        MAGIC, VERSION, ARITHMETIC, flags, loaded.weights_hash, len(content), count, zlib.crc32(content), len(name)
    )
    return header + name + body + struct.pack("<I", zlib.crc32(header + name + body))


@dataclass(frozen=True)
class Archive:
    flags: int
    weights: bytes
    length: int
    tokens: int
    checksum: int
    model: str
    body: bytes

    @classmethod
    def parse(cls, content: bytes) -> "Archive":
        """Damage is found here, before minutes go into decoding."""
        if not content.startswith(MAGIC):
            raise PlayError("This is not an archive of gpt2-play")
        if len(content) < HEADER.size + 4 or zlib.crc32(content[:-4]).to_bytes(4, "little") != content[-4:]:
            raise PlayError("The archive is cut off or damaged")
        _, version, arithmetic, flags, weights, length, tokens, checksum, name_size = HEADER.unpack_from(content)
        if (version, arithmetic) != (VERSION, ARITHMETIC):
            raise PlayError(f"The archive is from a newer release (format {version}.{arithmetic}); upgrade gpt2-play")
        if not tokens <= length <= SIZE_LIMIT:
            raise PlayError("The archive's header is damaged")
        name, body = content[HEADER.size :][:name_size], content[HEADER.size + name_size : -4]
        return cls(flags, weights, length, tokens, checksum, name.decode(errors="replace"), body)

    def hub_model(self) -> ModelRef:
        """The model that the archive names. Anyone may have written that, so it is never a path or a download."""
        if self.flags & LOCAL_MODEL:
            raise PlayError(f"The archive was made with the local model {self.model}; give its path with --model")
        if not hub.is_hub_name(self.model):
            raise PlayError(f"The archive names {self.model!r}, which is no hub model; name its model with --model")
        return ModelRef(self.model, may_download=False)

    def decompress(self, loaded: ArchiveModel | None, report: Report) -> bytes:
        """A stored archive needs no model."""
        content = self.body
        if not self.flags & STORED:
            if loaded is None or loaded.weights_hash != self.weights:
                raise PlayError(f"The archive was made with other weights ({self.model}); name that model with --model")
            try:
                tokens = coder.decode(loaded.model, self.body, self.tokens, report)
            except Undecodable as error:
                raise PlayError("The archive does not decode with this model") from error
            content = coder.spell(loaded.model.tokenizer, tokens)
            content = content.replace(b"\n", b"\r\n") if self.flags & CRLF else content
        if (len(content), zlib.crc32(content)) != (self.length, self.checksum):
            raise PlayError("What was decoded does not match the archive's checksum, so nothing was written")
        return content
