"""The transformer's operations in torch. Nothing here waits for the device, so a pass can be captured as a graph."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from gpt2_play.engine.transformer.forward import Before

from .base import PAGE
from .torch_weights import Weights

# All but cuDNN's, which torch prefers on an H100, and which takes some 400 ms to plan each new shape.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def _swiglu(rows: Tensor) -> Tensor:
    gates, values = rows.chunk(2, dim=-1)
    return functional.silu(gates) * values


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu_tanh": lambda rows: functional.gelu(rows, approximate="tanh"),
    "gelu_erf": functional.gelu,
    "relu": functional.relu,
    "swiglu": _swiglu,
}


def fused_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """Each is [sequences, heads, rows, channels]. The scale is folded into the queries' weights."""
    with sdpa_kernel(ATTENTION_KERNELS):
        return functional.scaled_dot_product_attention(queries, keys, values, mask, scale=1.0)


def plain_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """The same for MPS, whose fused kernel misreads shared masks and permuted inputs (pytorch #184180, #181133)."""
    scores = queries.float().contiguous() @ keys.float().mT.contiguous()
    weights = (scores + mask.float()).softmax(dim=-1)
    return weights @ values.float().contiguous()


class Pass:
    """Operations on tensors [sequences, length, channels]. The residual stream is float32.

    A row of `inputs` is a sequence's new tokens, their positions, and then its pages.
    """

    def __init__(self, weights: Weights, cache: Tensor, inputs: Tensor, length: int, wanted: int) -> None:
        config = self._config = weights.config
        self._weights, self._cache, self._first_wanted = weights, cache, length - wanted
        self._attention = plain_attention if inputs.device.type == "mps" else fused_attention
        self._tokens, positions, pages = inputs.tensor_split((length, 2 * length), dim=1)
        self._by_position = weights.by_position[positions]

        def slots(places: Tensor) -> Tensor:
            return pages.gather(1, places // PAGE) * PAGE + places % PAGE

        places = torch.arange(pages.shape[1] * PAGE, device=inputs.device)
        self._written = slots(positions).flatten()
        # Past a text's end a page holds anything, and a masked NaN still spreads. So the last slot is read instead.
        self._read = slots(torch.minimum(places, positions[:, -1:]))  # [sequences, places]
        is_later = places > positions[..., None]  # [sequences, length, places]
        mask = torch.zeros_like(is_later, dtype=cache.dtype).masked_fill(is_later, -math.inf)
        self._mask = mask[:, None].repeat(1, 1, config.heads // config.kv_heads, 1)

    def embed(self) -> Tensor:
        rows = self._weights.embedding[self._tokens]
        return rows + self._by_position if self._config.rope_base is None else rows

    def project(self, name: str, rows: Tensor, before: Before = None, onto: Tensor | None = None) -> Tensor:
        config = self._config
        weight, bias, headroom = self._weights.matrix(name)
        if before == "norm":
            normalise = functional.layer_norm if config.norm == "layer" else functional.rms_norm
            rows = normalise(rows, [config.width], eps=config.epsilon)
        elif before == "activation":
            rows = ACTIVATIONS[config.activation](rows.float())
        if headroom != 1:
            rows = rows / headroom
        product = functional.linear(rows.to(weight.dtype), weight, bias)
        return product if onto is None else onto.add(product, alpha=headroom)

    def attend(self, layer: int, qkv: Tensor, only_wanted: bool) -> Tensor:
        config = self._config
        cache = self._cache[layer].flatten(0, 1)  # [slots, keys and values, head size]
        heads = torch.unflatten(qkv, 2, (-1, config.head_size))
        if config.rope_base is not None:
            heads = self._rotated(heads)
        queries, keys_and_values = heads.tensor_split([config.heads], dim=2)
        cache.index_copy_(0, self._written, keys_and_values.flatten(0, 1))
        keys, values = cache[self._read].transpose(1, 2).chunk(2, dim=1)  # [sequences, KV heads, places, head size]
        # Heads that share keys become rows of one head, as CUDA's kernel for masks takes no grouped queries.
        grouped = torch.unflatten(queries, 2, (config.kv_heads, -1)).permute(0, 2, 3, 1, 4)
        mixed = self._attention(grouped.flatten(2, 3), keys, values, self._mask)
        attended = mixed.reshape(grouped.shape).permute(0, 3, 1, 2, 4).flatten(2)
        return self.wanted(attended) if only_wanted else attended

    def wanted(self, rows: Tensor) -> Tensor:
        return rows[:, self._first_wanted :]

    def _rotated(self, heads: Tensor) -> Tensor:
        queries_and_keys, values = heads.tensor_split([self._config.heads + self._config.kv_heads], dim=2)
        first, second = queries_and_keys.chunk(2, dim=-1)
        cosine, sine = self._by_position.chunk(2, dim=2)
        rotated = torch.cat([first * cosine - second * sine, second * cosine + first * sine], dim=-1)
        return torch.cat([rotated.to(values.dtype), values], dim=2)
