"""A LoRA as PEFT saves it, and the weights that PEFT's `merge_and_unload` makes of it and its base."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.transformer import names
from gpt2_play.engine.transformer.checkpoint import Tensor
from gpt2_play.engine.transformer.folding import column_sums

Settings = dict[str, Any]  # the content of adapter_config.json

CONFIG = "adapter_config.json"
WEIGHT_FILES = ("adapter_model.safetensors", "adapter_model.bin")
REMEDY = "merge it with PEFT's merge_and_unload() and open what that saves"
HEEDED = {"peft_type", "task_type", "base_model_name_or_path", "revision", "init_lora_weights", "use_dora"}
HEEDED |= {"r", "lora_alpha", "rank_pattern", "alpha_pattern", "use_rslora", "modules_to_save", "ensure_weight_tying"}
SHOWN_BY_WEIGHTS = {"target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "bias", "lora_bias"}
# PEFT overrules `fan_in_fan_out` by the kind of the layer.
IDLE = {"fan_in_fan_out", "lora_dropout", "inference_mode", "auto_mapping", "peft_version", "runtime_config"}
IDLE |= {"merge_weights", "megatron_core", "qalora_group_size", "eva_config", "velora_config"}
KEEP_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")  # the other ways to begin change the base's weights
PART = re.compile(r"(.+)\.(lora_[AB]\.weight|lora_B\.bias|lora_embedding_[AB]|lora_magnitude_vector)(?:\.weight)?")
EMBEDDINGS, HEADS = ("wte", "embed_tokens", "embed_in"), ("lm_head", "embed_out")
EMBEDDING, HEAD = "embedding.weight", "head.weight"
PATTERN_SECONDS = 1
ROWS_AT_ONCE = 1024


def check(settings: Settings) -> None:
    """Any key that is set and not known here may change the result, so it is refused."""
    if settings.get("peft_type") != "LORA":
        raise PlayError(f"its {CONFIG} has the peft_type {settings.get('peft_type')}, and only LORA is read; {REMEDY}")
    if settings.get("task_type") not in (None, "CAUSAL_LM"):
        raise PlayError(f"its {CONFIG} has the task_type {settings['task_type']}, which is not CAUSAL_LM")
    if (start := settings.get("init_lora_weights", True)) not in KEEP_THE_BASE:
        raise PlayError(f"its {CONFIG} sets init_lora_weights to {start}, which is not supported; {REMEDY}")
    for key, value in settings.items():
        if value and key not in HEEDED | SHOWN_BY_WEIGHTS | IDLE:
            raise PlayError(f"its {CONFIG} sets {key}, which is not supported; {REMEDY}")


def _plain(name: str) -> str:
    """One name for a weight, however the base's file or the adapter's spells it."""
    name = names.WRAPPERS.sub("", name.replace(".base_layer.", "."))
    module, _, kind = name.rpartition(".")
    last = module.rpartition(".")[2]
    return f"embedding.{kind}" if last in EMBEDDINGS else f"head.{kind}" if last in HEADS else name


def _setting_for(module: str, patterns: Mapping[str, Any] | None, usual: Any) -> Any:
    import regex  # which, unlike `re`, can give up on a pattern

    for pattern, value in (patterns or {}).items():
        try:
            if regex.match(rf"(.*\.)?({pattern})$", module, timeout=PATTERN_SECONDS):
                return value
        except (regex.error, TimeoutError) as error:
            raise PlayError(f"its {CONFIG} has the pattern {pattern!r}, which cannot be matched ({error})") from error
    return usual


def _on_a_grid(rows: NDArray[Any], bits: int) -> NDArray[np.float64]:
    """Each row rounded to whole multiples of a power of two, of which its largest value has at most `bits` bits."""
    exponents = np.frexp(np.abs(rows).max(axis=1, keepdims=True))[1] - bits
    rounded: NDArray[np.float64] = np.ldexp(np.rint(np.ldexp(rows.astype(np.float64), -exponents)), exponents)
    return rounded


@dataclass(frozen=True)
class _Update:
    """What is added to one matrix."""

    down: Tensor  # [rank, inputs]
    up: Tensor  # [outputs, rank]
    scale: float
    is_transposed: bool  # the matrix is stored as [inputs, outputs]
    lengths: Tensor | None  # DoRA's, of each output's row

    def onto(self, base: Tensor, module: str) -> Tensor:
        shape = (self.up.shape[0], self.down.shape[1])
        if shape != (base.shape[::-1] if self.is_transposed else base.shape):
            raise PlayError(f"its adapter was made for another base: {module} has the shape {base.shape} in this one")
        if self.lengths and self.lengths.shape != shape[:1]:
            raise PlayError(f"its adapter's magnitudes for {module} have the wrong shape")
        return Tensor(base.shape, partial(self._added_to, base), base.dtype)

    def _added_to(self, base: Tensor) -> NDArray[np.float32]:
        # Archives need the same bits everywhere. On these grids float64 holds every sum exactly, in whatever order.
        bits = (53 - self.down.shape[0].bit_length()) // 2
        down, up = _on_a_grid(self.down.read().T, bits).T, _on_a_grid(self.up.read(), bits)
        merged = np.array(base.read(), np.float32)
        by_output = merged.T if self.is_transposed else merged
        with np.errstate(all="ignore"):  # what is not finite is named when it is read
            for start in range(0, len(up), ROWS_AT_ONCE):
                rows = slice(start, start + ROWS_AT_ONCE)
                by_output[rows] += up[rows] @ down * self.scale
            if self.lengths:
                by_output *= (self.lengths.read() / np.sqrt(column_sums(by_output.T, np.square)))[:, None]
        return merged


def _shifted(bias: Tensor, shift: Tensor, scale: float) -> Tensor:
    return Tensor(bias.shape, lambda: bias.read() + shift.read().astype(np.float32) * np.float32(scale), bias.dtype)


@dataclass
class Merger:
    """Holds a base's weights, and merges an adapter into them. None is read until it is needed."""

    settings: Settings
    is_transposed: bool  # the matrices of the base's layers are stored as [inputs, outputs]
    is_tied: bool  # the head and the embedding are one matrix
    scales: dict[str, float] = field(default_factory=dict)  # by module
    rows: int | None = None  # of the embedding, if the adapter brings its own, which may have more tokens
    notes: tuple[str, ...] = ()
    _weights: dict[str, Tensor] = field(default_factory=dict)  # by their plain names

    def merge(self, base: Mapping[str, Tensor], adapter: Mapping[str, Tensor], embedding: str) -> dict[str, Tensor]:
        """The result has the base's names, and a head unless that is still the `embedding`, as it names that."""
        if flaw := names.dtype_flaw(adapter):
            raise PlayError(flaw)
        spellings = {EMBEDDING: embedding, HEAD: "lm_head.weight"} | {_plain(name): name for name in base}
        self._weights = {_plain(name): tensor for name, tensor in base.items()}
        whole: dict[str, Tensor] = {}
        parts: dict[str, dict[str, Tensor]] = {}
        for stored, tensor in adapter.items():
            name = stored.removeprefix("base_model.model.")
            if match := PART.fullmatch(name):
                parts.setdefault(match[1], {})[match[2]] = tensor
            elif _plain(name) in spellings:
                whole[_plain(name)] = tensor
            else:
                raise PlayError(f"its adapter has the weight {stored}, for which its base has no place; {REMEDY}")
        if not parts:
            raise PlayError("its adapter holds no LoRA weights")
        changed = {*whole, *(_plain(f"{module}.weight") for module in parts)}
        if changed & {EMBEDDING, HEAD} and self.is_tied:
            self._tie()
        self._replace(whole)
        for module in sorted(parts):
            self._add(module, parts[module])
        return {spellings[name]: tensor for name, tensor in self._weights.items()}

    def _tie(self) -> None:
        """A stored head that differs from the embedding is not tied to it, whatever the config says."""
        embedding, head = self._weights.get(EMBEDDING), self._weights.get(HEAD)
        self.is_tied = not (embedding and head) or np.array_equal(embedding.read(), head.read())
        if self.is_tied and head:
            self._weights[EMBEDDING] = self._weights.pop(HEAD)

    def _replace(self, whole: Mapping[str, Tensor]) -> None:
        """PEFT trains a copy of each of `modules_to_save`, which so parts from a matrix that it was tied to."""
        copied = {_plain(f"{module}.weight") for module in self.settings.get("modules_to_save") or ()}
        stays_tied = self.settings.get("ensure_weight_tying") or not copied & {EMBEDDING, HEAD} & whole.keys()
        if self.is_tied and not stays_tied:
            self.is_tied = False
            self._weights[HEAD] = self._weights[EMBEDDING]
        for name in sorted(whole, reverse=True):  # so that of a tied pair the embedding counts
            self._weights[self._holder(name)] = whole[name]
            if self._holder(name) == EMBEDDING and whole[name].shape:
                self.rows = whole[name].shape[0]

    def _holder(self, name: str) -> str:
        return EMBEDDING if name == HEAD and self.is_tied else name

    def _scale(self, module: str, rank: int) -> float:
        stated = _setting_for(module, self.settings.get("rank_pattern"), self.settings.get("r", 8))
        if stated != rank:
            raise PlayError(f"its {CONFIG} gives {module} the rank {stated}, and its weights have the rank {rank}")
        alpha = _setting_for(module, self.settings.get("alpha_pattern"), self.settings.get("lora_alpha", 8))
        return float(alpha) / (math.sqrt(rank) if self.settings.get("use_rslora") else rank)

    def _add(self, module: str, parts: Mapping[str, Tensor]) -> None:
        name = _plain(f"{module}.weight")
        is_embedding = name == EMBEDDING or "lora_embedding_A" in parts
        down, up = (parts.get(f"lora_embedding_{each}" if is_embedding else f"lora_{each}.weight") for each in "AB")
        if not (down and up and len(down.shape) == len(up.shape) == 2 and down.shape[0] == up.shape[1] > 0):
            raise PlayError(f"its adapter has no whole pair of matrices for {module}")
        if (holder := self._holder(name)) not in self._weights:
            raise PlayError(f"its adapter was made for another base: this one has no {module}")
        lengths = parts.get("lora_magnitude_vector")
        if bool(lengths) != bool(self.settings.get("use_dora")):
            raise PlayError(f"use_dora in its {CONFIG} does not agree with its weights for {module}")
        if lengths and (is_embedding or holder == EMBEDDING):
            raise PlayError(f"it has DoRA (use_dora) on {module}, which is not supported for an embedding; {REMEDY}")
        scale = self.scales[module] = self._scale(module, down.shape[0])
        is_transposed = is_embedding or (self.is_transposed and name != HEAD)
        self._weights[holder] = _Update(down, up, scale, is_transposed, lengths).onto(self._weights[holder], module)
        if shift := parts.get("lora_B.bias"):
            bias = self._weights.get(_plain(f"{module}.bias"))
            if not bias or bias.shape != shift.shape:
                raise PlayError(f"its adapter has a bias for {module} (lora_bias), and its base has none to take it")
            self._weights[_plain(f"{module}.bias")] = _shifted(bias, shift, scale)
        if holder == EMBEDDING and self.is_tied:
            self.notes = (
                "This LoRA changes a tied embedding or head. Merged as PEFT merges it, it changes both, "
                "so the odds differ from those of the unmerged adapter",
            )
