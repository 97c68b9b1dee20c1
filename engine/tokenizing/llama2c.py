"""llama2.c's `tokenizer.bin`: pieces with scores, merged best first, and a token for every byte."""

import struct

from gpt2_play.engine.errors import PlayError

from .scored import ScoredTokenizer

START, FIRST_BYTE, FIRST_WORD = 1, 3, 259


class Llama2cTokenizer(ScoredTokenizer):
    def __init__(self, content: bytes) -> None:
        scores: list[float] = []
        pieces, at = [], 4
        while at + 8 <= len(content):
            score, length = struct.unpack_from("<fI", content, at)
            scores.append(score)
            pieces.append(content[at + 8 : at + 8 + length])
            at += 8 + length
        if at != len(content) or len(pieces) < FIRST_WORD or pieces[START].strip() != b"<s>":
            raise PlayError("it is cut off, or is no tokenizer file that is known here")
        # Bytes go by id: files spell them in two ways, and the older one repeats the pieces of real tokens.
        pieces[:FIRST_WORD] = [b"<unk>", b"<s>", b"</s>", *(bytes([byte]) for byte in range(256))]
        super().__init__(
            name="llama2.c scored merges",
            pieces=pieces,
            specials={"<s>": START, "</s>": 2},
            start=START,
            stops=frozenset([START, 2]),  # its training data parts stories with the start token
            adds_start=True,
            adds_space=True,
            scores=scores,
            ids={pieces[token]: token for token in reversed(range(FIRST_WORD, len(pieces)))},
            byte_ids={byte: FIRST_BYTE + byte for byte in range(256)},
        )
