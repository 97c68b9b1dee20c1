"""SentencePiece's pairs as llama2.c and llama.cpp store them: a score for each piece, and no list of merges."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .base import Tokenizer


@dataclass(kw_only=True, eq=False, repr=False)
class ScoredTokenizer(Tokenizer):
    scores: Sequence[float]  # by id
    ids: Mapping[bytes, int]  # of the pieces that letters merge into
    byte_ids: Mapping[int, int]  # of the tokens for a letter that has no piece, which never merge

    def encode_plain(self, text: str, opening: bool) -> list[int]:
        ids: list[int] = []
        for letter in " " + text if opening and self.adds_space else text:
            spelt = letter.encode()
            if spelt in self.ids:
                ids.append(self.ids[spelt])
            elif all(byte in self.byte_ids for byte in spelt):
                ids += [self.byte_ids[byte] for byte in spelt]
            else:
                raise self.cannot_spell(letter)
        return self._merged(ids)

    def _merged(self, ids: list[int]) -> list[int]:
        """Merge the best-scoring neighbours, leftmost first. A linked list and a heap keep long texts near-linear."""
        gone, end, bytes_alone = -1, len(ids), frozenset(self.byte_ids.values())
        after, before = list(range(1, end + 1)), list(range(-1, end))
        offers: list[tuple[float, int, int, int, int]] = []

        def offer(left: int) -> None:
            if left >= 0 and after[left] < end and bytes_alone.isdisjoint(pair := (ids[left], ids[after[left]])):
                joined = self.ids.get(self.pieces[pair[0]] + self.pieces[pair[1]])
                if joined is not None:
                    heapq.heappush(offers, (-self.scores[joined], left, *pair, joined))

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
