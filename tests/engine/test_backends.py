"""Both backends on random weights of many shapes, and the CPU backend's promise of identical bits."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
import support
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BACKENDS, PROSE, all_logits, assert_faithful, oracle_logits, random_gpt2, random_llama

from gpt2_play.engine.backends.cpu import layout, packing, weight_cache
from gpt2_play.engine.backends.cpu.backend import CpuBackend
from gpt2_play.engine.backends.cpu.team import team
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import quiet
from gpt2_play.engine.generation import kv_cache
from gpt2_play.engine.generation.kv_cache import Reading
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.protocol.models import Options

IDS = np.random.default_rng(0).integers(0, 256, 90).tolist()
SHAPES = {
    "gpt2": random_gpt2,
    "exact gelu, odd hidden size": lambda: random_gpt2(activation_function="gelu", n_inner=77, layer_norm_epsilon=0.1),
    "relu, untied": lambda: random_gpt2(activation_function="relu", tie_word_embeddings=False),
    "scaled by layer": lambda: random_gpt2(scale_attn_by_inverse_layer_idx=True),
    "unscaled": lambda: random_gpt2(scale_attn_weights=False, n_head=12),
    "gpt2-large's layer": lambda: random_gpt2(n_embd=1280, n_head=20, n_layer=1),
    "gpt2-xl's layer": lambda: random_gpt2(n_embd=1600, n_head=25, n_layer=1),
    "llama": random_llama,
    "tied, one kv head": lambda: random_llama(tie_word_embeddings=True, num_key_value_heads=1, rope_theta=500.0),
    "head size 80, biases": lambda: random_llama(head_dim=80, attention_bias=True, mlp_bias=True),
    "qwen2": lambda: random_llama("Qwen2"),
}
DEVICES = [
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.mps.is_available(), reason="no MPS device")),
]


def check_prefill_and_batched_steps(model, loaded):
    reference = oracle_logits(model, IDS)
    assert_faithful(reference, all_logits(loaded, IDS))
    loaded.model.predictor.forget()
    others = oracle_logits(model, IDS[::-1])
    steps = [
        loaded.model.predictor.logits([tuple(IDS[:n]), tuple(IDS[::-1][: n - 40]), tuple(IDS[: n - 1])])
        for n in range(58, 72)
    ]
    for row, expected in enumerate((reference[57:71], others[17:31], reference[56:70])):
        assert_faithful(expected, np.stack([step[row][:257] for step in steps]))


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes_match_transformers(shape, tmp_path, empty_cache):
    folder = support.save(model := SHAPES[shape](), tmp_path / "model")
    for options in BACKENDS.values():
        check_prefill_and_batched_steps(model, support.load(folder, options))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", ["gpt2", "llama", "gpt2-xl's layer"])
def test_gpu_matches_transformers(shape, device, tmp_path):
    folder = support.save(model := SHAPES[shape](), tmp_path / "model")
    check_prefill_and_batched_steps(model, support.load(folder, Options(device=device)))


def narrowed_to(bits, folder, kinds=("qkv", "attn_out", "up", "down", "head")):
    loaded, checkpoint = support.load(folder), open_checkpoint(folder)
    arrays = dict(packing.pack_wide(checkpoint, 257, quiet, with_head_table=True))
    for name in checkpoint.config.matrices():
        if name.endswith(kinds):
            arrays |= packing.narrowed(arrays, name, bits)
    backend = CpuBackend(checkpoint.config, arrays | {"head.refined_above": np.array([-5.0])}, team(2))
    loaded.model.predictor = Predictor(backend)
    return loaded


@pytest.mark.parametrize("bits", layout.WIDTHS)
def test_error_shrinks_with_each_bit_and_is_the_same_in_any_batch(bits, tiny):
    loaded = narrowed_to(bits, tiny)
    whole = all_logits(loaded, IDS)
    assert support.distance(oracle_logits(random_gpt2(), IDS), whole)[0] < 100 * 4.0**-bits + 1e-6
    for rows in (1, 2, 3, 5, 7, 17):
        texts = [tuple(IDS[: 80 - row]) for row in range(rows)]
        loaded.model.predictor._recent.clear()
        assert np.array_equal(np.stack(loaded.model.predictor.logits(texts))[::-1, :257], whole[80 - rows : 80])


def test_no_sum_overflows_when_weights_and_activations_all_agree(tmp_path):
    model = random_gpt2(n_embd=64, n_head=1, n_layer=1)
    with torch.no_grad():
        model.transformer.h[0].mlp.c_fc.weight.zero_()
        model.transformer.h[0].mlp.c_fc.bias.fill_(3)
        model.transformer.h[0].mlp.c_proj.weight.copy_(torch.randn(64).expand(256, 64) / 500)
    folder = support.save(model, tmp_path / "model")
    for bits in (12, 16):
        assert_faithful(oracle_logits(model, IDS), all_logits(narrowed_to(bits, folder, ("down",)), IDS))


texts = st.tuples(st.integers(0, 2), st.integers(1, 195), st.lists(st.integers(0, 3), max_size=3))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return support.save(random_llama(), tmp_path_factory.mktemp("llama"))


@settings(max_examples=40)
@given(st.lists(st.lists(texts, min_size=1, max_size=5), min_size=1, max_size=8))
def test_any_history_of_the_cache_gives_the_same_bits(llama, batches):
    stems = np.random.default_rng(1).integers(0, 256, (3, 195)).tolist()
    stems[1][:100] = stems[0][:100]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kv_cache, "SPARE_BYTES", 0)
        used = Predictor(support.engine(llama).model.predictor.backend)
    fresh = support.engine(llama, Options(device="cpu", threads=1)).model.predictor
    for batch in batches:
        asked = [(*stems[stem][:length], *ending) for stem, length, ending in batch]
        for ids, logits in zip(asked, used.logits(asked), strict=True):
            fresh.forget()
            assert np.array_equal(logits, fresh.logits([ids])[0])


def test_the_cache_takes_memory_for_what_is_used_and_reuses_it(gpt2):
    predictor, ids = gpt2.model.predictor, tuple(gpt2.model.tokenizer.encode(PROSE))
    predictor.forget()
    predictor.logits([(*ids[:200], token) for token in range(4)])
    assert len(predictor.cache._by_age) == 3 + 4
    assert predictor.cache.held(Reading((*ids[:150], 7, 7))) == 150


DIGEST = """
import hashlib, sys, support
from gpt2_play.engine.protocol.models import Options
loaded = support.load("gpt2", Options(device="cpu", threads=3))
logits = support.all_logits(loaded, loaded.model.tokenizer.encode(support.PROSE)[:70])
print(support.calibrated_digest(sys.argv[1], threads=3))
print(hashlib.sha256(logits.tobytes()).hexdigest(), support.generate(loaded, "Hi", top_k=0, max_tokens=30).ids)
"""


def test_gpt2_has_the_same_bits_stepwise_and_on_another_processor(gpt2, tiny):
    ids, predictor = gpt2.model.tokenizer.encode(PROSE)[:70], gpt2.model.predictor
    predictor.forget()
    stepwise = np.stack([predictor.logits([tuple(ids[:length])])[0][:50257] for length in range(1, 71)])
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "PYTHONPATH": str(support.ROOT / "tests")}
    printed = subprocess.check_output([sys.executable, "-c", DIGEST, tiny], env=generic, text=True)
    made = support.generate(gpt2, "Hi", top_k=0, max_tokens=30)
    assert printed.splitlines() == [
        support.calibrated_digest(tiny, threads=1),
        f"{hashlib.sha256(stepwise.tobytes()).hexdigest()} {made.ids}",
    ]


def test_an_overwritten_checkpoint_is_packed_again(tmp_path, empty_cache):
    folder, model = support.save(random_gpt2(), tmp_path / "model"), random_gpt2()
    before, stamp = support.load(folder), (folder / "model.safetensors").stat()
    with torch.no_grad():
        model.transformer.ln_f.weight *= 2
    model.save_pretrained(folder)
    os.utime(folder / "model.safetensors", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert before.is_stale()
    assert_faithful(oracle_logits(model, IDS), all_logits(support.load(folder), IDS))


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-50], lambda b: b[:900] + b"\xff\x7f\xff" + b[903:]])
def test_damaged_packed_weights_are_made_again(damage, tiny, empty_cache):
    expected = all_logits(support.load(tiny), IDS)
    for path in (*empty_cache.glob("weights/*"), *empty_cache.glob("digests/*")):
        path.write_bytes(damage(path.read_bytes()))
    assert np.array_equal(all_logits(support.load(tiny), IDS), expected)


def test_damaged_kernels_are_compiled_again(empty_cache):
    program = "from gpt2_play.engine.sampling.kernels import *; print(count_above(np.ones(16, 'f'), 0.0))"
    for _ in range(2):
        assert subprocess.check_output([sys.executable, "-c", program]) == b"16\n"
        (path,) = empty_cache.glob("kernels/**/*.nbc")
        path.write_bytes(path.read_bytes()[:600] + b"damage" * 50 + path.read_bytes()[900:])


def test_a_model_runs_where_no_cache_can_be_written(tiny, empty_cache):
    empty_cache.write_text("a file in the folder's place")
    assert_faithful(oracle_logits(random_gpt2(), IDS), all_logits(support.load(tiny), IDS))


def test_packed_weights_keep_within_their_limit(tiny, llama, empty_cache, monkeypatch):
    monkeypatch.setattr(weight_cache, "SIZE_LIMIT", 1000)
    support.load(tiny), support.load(llama)
    assert len(list(empty_cache.glob("weights/*"))) == 1
