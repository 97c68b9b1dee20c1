"""The named sites of the forward pass, and what is changed or captured there. It is the same for every backend.

A backend stops at the sites that a pass's taps name, and hands over its rows. A pass with no taps never stops.
"""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from gpt2_play.engine.arrays import Floats

from .config import Config

SiteName = Literal[
    "resid_pre",  # the block's input
    "attn_scores",  # before the softmax: [1, heads, the positions in sight]. Only in a pass of one token.
    "z",  # the heads' outputs side by side, before the projection
    "resid_mid",  # with attention's output added
    "resid_post",  # and the MLP's
]


class Site(NamedTuple):
    layer: int
    name: SiteName


class Steering(NamedTuple):
    layer: int
    vector_bytes: bytes  # as bytes, so that it can be a key

    @property
    def vector(self) -> Floats:
        return np.frombuffer(self.vector_bytes, np.float32)


class Edit(NamedTuple):
    """What is done to one text at every position. Caches are keyed on it."""

    heads_off: frozenset[tuple[int, int]] = frozenset()  # (layer, head)
    mlps_off: frozenset[int] = frozenset()
    steering: Steering | None = None

    def sites(self) -> set[Site]:
        sites = {Site(layer, "z") for layer, _ in self.heads_off}
        for layer in self.mlps_off:
            sites |= {Site(layer, "resid_mid"), Site(layer, "resid_post")}
        if self.steering:
            sites.add(Site(self.steering.layer, "resid_post"))
        return sites


UNEDITED = Edit()


class Taps:
    """For one pass. Sequences are edited each in its own way, and one that is not keeps every bit."""

    def __init__(
        self, config: Config, edits: Sequence[Edit], ends: Sequence[int], captures: Collection[Site] = ()
    ) -> None:
        self._head_size = config.head_size
        self._edits = edits
        self._ends = ends  # of each sequence: one past the position of its last row
        self._captures = captures
        self._before_mlp = np.zeros(0, np.float32)
        self.sequences = len(edits)
        self.sites = frozenset(captures).union(*(edit.sites() for edit in set(edits)))
        self.captured: dict[Site, Floats] = {}  # after the edits

    def apply(self, site: Site, rows: Floats) -> None:
        """Change rows [sequences, last tokens, channels] in place."""
        if site.name == "z":
            self._switch_heads_off(site.layer, rows)
        elif site.name == "resid_mid":
            self._before_mlp = rows.copy()
        elif site.name == "resid_post":
            self._switch_mlps_off(site.layer, rows)
            self._steer(site.layer, rows)
        if site in self._captures:
            self.captured[site] = rows.copy()

    def _switch_heads_off(self, layer: int, rows: Floats) -> None:
        for sequence, edit in enumerate(self._edits):
            for head in (head for at, head in edit.heads_off if at == layer):
                rows[sequence, :, head * self._head_size : (head + 1) * self._head_size] = 0

    def _switch_mlps_off(self, layer: int, rows: Floats) -> None:
        """An MLP adds its output as it computes it, so the residual is put back as it was."""
        for sequence, edit in enumerate(self._edits):
            if layer in edit.mlps_off:
                rows[sequence] = self._before_mlp[sequence]

    def _steer(self, layer: int, rows: Floats) -> None:
        """Position 0 is left alone: heads rest on it, and it is unlike any other."""
        for sequence, (edit, end) in enumerate(zip(self._edits, self._ends, strict=True)):
            if edit.steering and edit.steering.layer == layer:
                has_first = end == rows.shape[1]
                rows[sequence, int(has_first) :] += edit.steering.vector
