"""The forward pass, written once for every family against a handful of operations.

A norm's gain and bias are folded into the matrix that follows it (`folding.py`), so such a norm has no weights here.
"""

from typing import Literal, Protocol, TypeVar

from .config import Config
from .taps import Site

Rows = TypeVar("Rows")
Before = Literal["norm", "activation", "gate"] | None  # a gate is the first half activated, times the second half


class Operations(Protocol[Rows]):
    def embed(self) -> Rows:
        """[tokens, width], with learnt positions added where the model has them."""

    def project(self, name: str, rows: Rows, before: Before = None, onto: Rows | None = None) -> Rows:
        """`before(rows) @ matrix + bias`, added to `onto` if that is given. The sum may take the place of `onto`."""

    def add_normalised(self, name: str, rows: Rows, onto: Rows) -> Rows:
        """The RMS norm of the rows, times the gains of that name, added to `onto` as by `project`."""

    def attend(self, layer: int, qkv: Rows, only_wanted: bool) -> Rows:
        """Store the keys and values, and attend, with the layer's q/k norm, RoPE and window: [tokens, all heads]."""

    def wanted(self, rows: Rows) -> Rows:
        """The rows whose logits were asked for."""

    def tap(self, site: Site, rows: Rows) -> Rows:
        """The rows after whatever this pass's taps do at the site."""


def forward(operations: Operations[Rows], config: Config) -> Rows:
    """Logits [wanted tokens, padded vocabulary]."""
    residual = blocks(operations, config, range(config.layers), operations.embed())
    return operations.project("head", residual, before="norm")


def blocks(operations: Operations[Rows], config: Config, layers: range, residual: Rows) -> Rows:
    """The residual of the wanted tokens after some of the blocks."""
    for index in layers:
        residual = _block(operations, config, index, residual, is_last=index == layers[-1])
    return residual


def _block(operations: Operations[Rows], config: Config, index: int, residual: Rows, is_last: bool) -> Rows:
    layer = config.layer(index)

    def add(matrix: str, rows: Rows, before: Before, onto: Rows) -> Rows:
        if not layer.post_norm:
            return operations.project(f"{index}.{matrix}", rows, before, onto)
        output = operations.project(f"{index}.{matrix}", rows, before)
        return operations.add_normalised(f"{index}.{matrix}_norm", output, onto)

    def add_attention(onto: Rows) -> Rows:
        return operations.tap(Site(index, "resid_mid"), add("attn_out", attended, None, onto))

    residual = operations.tap(Site(index, "resid_pre"), residual)
    qkv = operations.project(f"{index}.qkv", residual, before="norm")
    attended = operations.tap(Site(index, "z"), operations.attend(index, qkv, only_wanted=is_last))
    if is_last:  # once its keys and values are stored, the other rows have nothing to add
        residual = operations.wanted(residual)
    if layer.parallel:
        hidden = operations.project(f"{index}.up", residual, before="norm")
        residual = add_attention(onto=residual)
    else:
        residual = add_attention(onto=residual)
        hidden = operations.project(f"{index}.up", residual, before="norm")
    residual = add("down", hidden, "gate" if layer.gated else "activation", onto=residual)
    return operations.tap(Site(index, "resid_post"), residual)
