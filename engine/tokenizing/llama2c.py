"""llama2.c's `tokenizer.bin`: pieces with scores, merged best first, and a token for every byte."""

import heapq
import struct

from gpt2_play.engine.errors import PlayError

from .base import Tokenizer

START, FIRST_BYTE, FIRST_WORD = 1, 3, 259


class Llama2cTokenizer(Tokenizer):
    def __init__(self, content: bytes) -> None:
        self._scores: list[float] = []
        pieces, at = [], 4
        while at + 8 <= len(content):
            score, length = struct.unpack_from("<fI", content, at)
            self._scores.append(score)
            pieces.append(content[at + 8 : at + 8 + length])
            at += 8 + length
        if at != len(content) or len(pieces) < FIRST_WORD or pieces[START].strip() != b"<s>":
            raise PlayError("it is cut off, or is no tokenizer file that is known here")
        # Bytes go by id: files spell them in two ways, and the older one repeats the pieces of real tokens.
        pieces[:FIRST_WORD] = [b"<unk>", b"<s>", b"</s>", *(bytes([byte]) for byte in range(256))]
        self._ids = {pieces[token]: token for token in reversed(range(FIRST_WORD, len(pieces)))}
        super().__init__(
            name="llama2.c scored merges",
            pieces=pieces,
            specials={"<s>": START, "</s>": 2},
            start=START,
            stops=frozenset([START, 2]),  # its training data parts stories with the start token
            adds_start=True,
            adds_space=True,
        )

    def encode_plain(self, text: str, opening: bool) -> list[int]:
        ids: list[int] = []
        for letter in " " + text if opening else text:
            spelt = letter.encode()
            ids += [self._ids[spelt]] if spelt in self._ids else [FIRST_BYTE + byte for byte in spelt]
        return self._merged(ids)

    def _merged(self, ids: list[int]) -> list[int]:
        """Merge the best-scoring neighbours, leftmost first. A linked list and a heap keep long texts near-linear."""
        gone, end = -1, len(ids)
        after, before = list(range(1, end + 1)), list(range(-1, end))
        offers: list[tuple[float, int, int, int, int]] = []

        def offer(left: int) -> None:
            if left >= 0 and after[left] < end and min(pair := (ids[left], ids[after[left]])) >= FIRST_WORD:
                joined = self._ids.get(self.pieces[pair[0]] + self.pieces[pair[1]])
                if joined is not None:
                    heapq.heappush(offers, (-self._scores[joined], left, *pair, joined))

        for place in range(end):
            offer(place)
        while offers:
            _, left, first, second, joined = heapq.heappop(offers)
            right = after[left]
            if ids[left] == first and right < end and ids[right] == second:
                ids[left], ids[right] = joined, gone
                after[left], before[after[right]] = after[right], left
                offer(before[left])
                offer(left)
        return [token for token in ids if token != gone]
