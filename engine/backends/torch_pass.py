"""The transformer's operations in torch. Only a tap waits for the device, so other passes can be captured as graphs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.forward import Before
from gpt2_play.engine.transformer.rope import Rope
from gpt2_play.engine.transformer.taps import Site, Taps

from .base import PAGE
from .torch_weights import Weights

# All but cuDNN's, which torch prefers on an H100, and which takes some 400 ms to plan each new shape.
ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu_tanh": lambda rows: functional.gelu(rows, approximate="tanh"),
    "gelu_erf": functional.gelu,
    "relu": functional.relu,
    "silu": functional.silu,
}


class Cache(NamedTuple):
    """All that grows with the text."""

    pages: Tensor  # [layers, pages, PAGE, keys and values, head size]
    rotations: dict[Rope, Tensor]  # [positions, 2, channels / 2]


class Sight(NamedTuple):
    """What the new tokens see, in layers with one size of window."""

    slots: Tensor  # [sequences, places]
    mask: Tensor  # [sequences, 1, heads that share keys * length, places]


def fused_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """Each is [sequences, heads, rows, channels]. The scale is folded into the queries' weights."""
    with sdpa_kernel(ATTENTION_KERNELS):
        return functional.scaled_dot_product_attention(queries, keys, values, mask, scale=1.0)


def plain_attention(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """The same for MPS, whose fused kernel misreads shared masks and permuted inputs (pytorch #184180, #181133)."""
    scores = queries.float().contiguous() @ keys.float().mT.contiguous()
    weights = (scores + mask.float()).softmax(dim=-1)
    return weights @ values.float().contiguous()


def project(weights: Weights, name: str, rows: Tensor, before: Before = None, onto: Tensor | None = None) -> Tensor:
    weight, bias, headroom = weights.matrix(name)
    rows = _prepared(weights.config, rows, before)
    if headroom != 1:
        rows = rows / headroom
    product = functional.linear(rows.to(weight.dtype), weight, bias)
    if onto is not None:
        return onto.add(product, alpha=headroom)
    return product if headroom == 1 else product.float() * headroom


def _prepared(config: Config, rows: Tensor, before: Before) -> Tensor:
    if before == "norm":
        normalise = functional.layer_norm if config.norm == "layer" else functional.rms_norm
        return normalise(rows, [config.width], eps=config.epsilon)
    if before == "activation":
        return ACTIVATIONS[config.activation](rows.float())
    if before == "gate":
        gates, values = rows.float().chunk(2, dim=-1)
        return ACTIVATIONS[config.activation](gates) * values
    return rows


class Pass:
    """Operations on tensors [sequences, length, channels]. The residual stream is float32.

    A row of `inputs` is a sequence's new tokens, their positions, and then its pages.
    """

    def __init__(
        self, weights: Weights, cache: Cache, inputs: Tensor, length: int, wanted: int, taps: Taps | None = None
    ) -> None:
        self._taps = taps
        config = self._config = weights.config
        self._weights, self._cache = weights, cache.pages
        self._length, self._first_wanted = length, length - wanted
        self._attention = plain_attention if inputs.device.type == "mps" else fused_attention
        self._tokens, self._positions, self._pages = inputs.tensor_split((length, 2 * length), dim=1)
        self._written = self._slots(self._positions).flatten()
        self._rotations = {rope: table[self._positions] for rope, table in cache.rotations.items()}
        self._sights = {window: self._sight(window) for window in {layer.window for layer in config.pattern}}

    def _slots(self, places: Tensor) -> Tensor:
        return self._pages.gather(1, places // PAGE) * PAGE + places % PAGE

    def _sight(self, window: int | None) -> Sight:
        positions, count = self._positions, self._pages.shape[1] * PAGE
        if window:
            count = min(count, math.ceil((window + self._length - 1) / PAGE) * PAGE)
        places = torch.arange(count, device=positions.device)[None]  # [1 or sequences, places]
        if window:
            places = places + (positions[:, :1] + 1 - window).clamp(min=0)
        is_hidden = places[:, None] > positions[..., None]  # [sequences, length, places]
        if window:
            is_hidden = is_hidden | (places[:, None] <= positions[..., None] - window)
        mask = torch.zeros_like(is_hidden, dtype=self._cache.dtype).masked_fill(is_hidden, -math.inf)
        # Past a text's end a page holds anything, and a masked NaN still spreads. So the last slot is read instead.
        slots = self._slots(torch.minimum(places, positions[:, -1:]))
        return Sight(slots, mask[:, None].repeat(1, 1, self._config.heads // self._config.kv_heads, 1))

    def embed(self) -> Tensor:
        rows, learnt = self._weights.embedding[self._tokens], self._weights.positions
        return rows if learnt is None else rows + learnt[self._positions]

    def project(self, name: str, rows: Tensor, before: Before = None, onto: Tensor | None = None) -> Tensor:
        return project(self._weights, name, rows, before, onto)

    def tap(self, site: Site, rows: Tensor) -> Tensor:
        """The rows go to the host and back, so a pass with taps cannot be captured."""
        if not self._taps or site not in self._taps.sites:
            return rows
        on_host = rows.to("cpu", torch.float32, copy=True)
        self._taps.apply(site, on_host[: self._taps.sequences].numpy())
        on_host[self._taps.sequences :] = on_host[self._taps.sequences - 1]  # which fill a bucket with its last row
        return on_host.to(rows.device)

    def add_normalised(self, name: str, rows: Tensor, onto: Tensor) -> Tensor:
        return onto + self._normalised(name, rows)

    def _normalised(self, name: str, rows: Tensor) -> Tensor:
        return functional.rms_norm(rows.float(), rows.shape[-1:], self._weights.gains[name], self._config.epsilon)

    def attend(self, layer: int, qkv: Tensor, only_wanted: bool) -> Tensor:
        config = self._config
        cache = self._cache[layer].flatten(0, 1)  # [slots, keys and values, head size]
        heads = self._with_norm_and_rope(layer, torch.unflatten(qkv, 2, (-1, config.head_size)))
        queries, keys_and_values = heads.tensor_split([config.heads], dim=2)
        cache.index_copy_(0, self._written, keys_and_values.flatten(0, 1))
        sight = self._sights[config.layer(layer).window]
        keys, values = cache[sight.slots].transpose(1, 2).chunk(2, dim=1)  # [sequences, KV heads, places, head size]
        # Heads that share keys become rows of one head, as CUDA's kernel for masks takes no grouped queries.
        grouped = torch.unflatten(queries, 2, (config.kv_heads, -1)).permute(0, 2, 3, 1, 4)
        if self._taps and Site(layer, "attn_scores") in self._taps.sites:
            scores = (grouped.flatten(2, 3).float() @ keys.float().mT).flatten(1, 2)  # [1, heads, places]
            self.tap(Site(layer, "attn_scores"), scores[..., sight.mask[0, 0, 0] == 0])
        mixed = self._attention(grouped.flatten(2, 3), keys, values, sight.mask)
        attended = mixed.reshape(grouped.shape).permute(0, 3, 1, 2, 4).flatten(2)
        return self.wanted(attended) if only_wanted else attended

    def wanted(self, rows: Tensor) -> Tensor:
        return rows[:, self._first_wanted :]

    def _with_norm_and_rope(self, index: int, heads: Tensor) -> Tensor:
        """[sequences, length, queries and keys and values, head size]. Both are computed in float32."""
        config, layer = self._config, self._config.layer(index)
        if not layer.qk_norm and not layer.rope:
            return heads
        queries_and_keys, values = heads.tensor_split([config.heads + config.kv_heads], dim=2)
        if layer.qk_norm:
            queries, keys = queries_and_keys.tensor_split([config.heads], dim=2)
            queries = self._normalised(f"{index}.query_norm", queries)
            keys = self._normalised(f"{index}.key_norm", keys)
            queries_and_keys = torch.cat([queries, keys], dim=2)
        if layer.rope:
            queries_and_keys = self._turned(layer.rope, queries_and_keys)
        return torch.cat([queries_and_keys.to(values.dtype), values], dim=2)

    def _turned(self, rope: Rope, heads: Tensor) -> Tensor:
        first, second, rest = heads.tensor_split([rope.channels // 2, rope.channels], dim=-1)
        cosine, sine = self._rotations[rope].chunk(2, dim=2)
        turned = [first * cosine - second * sine, second * cosine + first * sine]
        return torch.cat([*turned, rest] if rest.shape[-1] else turned, dim=-1)
