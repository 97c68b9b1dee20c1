"""The forward pass, written once for GPT-2 and Llama against a handful of operations.

Each norm's gain and bias are folded into the matrix that follows it (`weights.py`), so a norm here has no weights.
"""

from typing import Literal, Protocol, TypeVar

Rows = TypeVar("Rows")
Before = Literal["norm", "activation"] | None


class Operations(Protocol[Rows]):
    def embed(self) -> Rows:
        """[tokens, width], with learnt positions added where the model has them."""

    def project(self, name: str, rows: Rows, before: Before = None, onto: Rows | None = None) -> Rows:
        """`before(rows) @ matrix + bias`, added to `onto` if that is given."""

    def attend(self, layer: int, qkv: Rows, only_wanted: bool) -> Rows:
        """Apply RoPE where the model uses it, store the keys and values, and attend: [tokens, heads * head size]."""

    def wanted(self, rows: Rows) -> Rows:
        """The rows whose logits were asked for."""


def forward(operations: Operations[Rows], layers: int) -> Rows:
    """Logits [wanted tokens, padded vocabulary]."""
    residual = operations.embed()
    for layer in range(layers):
        is_last = layer == layers - 1  # once its keys and values are stored, the other rows have nothing to add
        qkv = operations.project(f"{layer}.qkv", residual, before="norm")
        attended = operations.attend(layer, qkv, only_wanted=is_last)
        residual = operations.project(
            f"{layer}.attn_out", attended, onto=operations.wanted(residual) if is_last else residual
        )
        hidden = operations.project(f"{layer}.up", residual, before="norm")
        residual = operations.project(f"{layer}.down", hidden, before="activation", onto=residual)
    return operations.project("head", residual, before="norm")
