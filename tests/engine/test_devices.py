"""The GPU's path on a simulated GPU: its recipes, its probe, and each way in which it can fail."""

import gc
import os
import sys
import warnings
import weakref

import numpy as np
import pytest
import simulated_gpu
import support
import torch
from support import all_logits, assert_faithful, oracle_logits, random_gpt2, random_llama

from gpt2_play.engine.backends import devices, recipes, torch_pass
from gpt2_play.engine.backends.torch_backend import TorchBackend
from gpt2_play.engine.backends.torch_weights import load_weights
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import Cancelled, PlayError, quiet
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.loading import gpu
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.worker.local import LocalRunner

AUTO, CUDA = Options(), Options(device="cuda")
IDS = np.random.default_rng(0).integers(0, 256, 90).tolist()


@pytest.fixture
def card(monkeypatch, tmp_path):
    monkeypatch.setattr(gpu, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(devices.gc, "collect", lambda: None)  # slow here, and nothing may depend on it
    return simulated_gpu.SimulatedGpu(monkeypatch)


@pytest.fixture
def probes(monkeypatch):
    """The description of each backend that is probed."""
    probed, probe = [], gpu.probe
    monkeypatch.setattr(
        gpu, "probe", lambda backend, *rest: probed.append(backend.description) or probe(backend, *rest)
    )
    return probed


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Its context is short, which keeps the probe quick."""
    return support.save(random_gpt2(n_positions=20, n_layer=1), tmp_path_factory.mktemp("small"))


def predictor_for(folder, recipe=recipes.FLOAT16, captures=False):
    weights = load_weights(open_checkpoint(folder), 257, torch.device("cpu"), recipe, quiet)
    return Predictor(TorchBackend(weights, captures))


def prefilled(predictor, ids):
    return np.concatenate(list(predictor.logits_over((*ids, 0), 1)))[:, :257]


def failing(error):
    def fail(*arguments, **keywords):
        raise error()

    return fail


@pytest.mark.parametrize("build", [random_gpt2, random_llama])
def test_a_sound_gpu_is_probed_once_and_then_used(build, card, probes, tmp_path):
    folder = support.save(model := build(), tmp_path / "model")
    for _ in range(2):
        loaded = support.load(folder, AUTO)
        assert (loaded.info.runs_on, loaded.info.notes) == ("torch cpu float16", ())
    assert len(probes) == 1 and card.captures > 3
    steps = [loaded.model.predictor.logits([tuple(IDS[:length])])[0][:257] for length in range(60, 70)]
    assert_faithful(oracle_logits(model, IDS)[59:69], np.stack(steps))


def test_the_probe_runs_again_when_anything_that_it_depends_on_changes(card, probes, tmp_path, monkeypatch):
    folder = support.save(model := random_gpt2(n_positions=4, n_layer=1), tmp_path / "model")
    config, code = folder / "config.json", tmp_path / "code"
    code.mkdir()
    monkeypatch.setattr(gpu, "ENGINE", code)

    def train():
        model.transformer.ln_f.bias.data += 0.1
        model.save_pretrained(folder)

    changes = [
        train,
        lambda: config.write_text(config.read_text().replace("gelu_new", "relu")),
        lambda: setattr(card, "name", "Another"),
        lambda: monkeypatch.setattr(torch, "__version__", "9.0"),
        lambda: (code / "weights.py").write_text("changed"),
        lambda: [path.write_text("{") for path in tmp_path.glob("probes/*")],
    ]
    support.load(folder, AUTO)
    for count, change in enumerate(changes, 2):
        change()
        support.load(folder, AUTO)
        assert len(probes) == count


def too_old(card, patch):
    def complain():
        warnings.warn("Found GPU0 which is of compute capability 6.1\nand so on", stacklevel=1)
        return "GTX 1080"

    patch.setattr(card.cuda, "get_device_name", complain)
    patch.setattr(
        card.torch, "ones", failing(lambda: RuntimeError("CUDA error: no kernel image is available\nand so on"))
    )


def old_driver(card, patch):
    complaint = "CUDA initialization: The NVIDIA driver on your system is too old. Please update it"
    patch.setattr(card.cuda, "is_available", lambda: warnings.warn(complaint, stacklevel=1))


def spoiling(is_affected, spoil):
    """A GPU whose logits are wrong in some passes."""

    def inject(card, patch):
        begin = TorchBackend.begin

        def spoilt(backend, batch):
            logits = begin(backend, batch)()
            return lambda: spoil(logits) if backend._captures and is_affected(batch) else logits

        patch.setattr(TorchBackend, "begin", spoilt)

    return inject


def blurred(logits):
    return logits * np.float32(1.1)


def dead(card, patch):
    card.capture_error = lambda: RuntimeError("CUDA error: an illegal memory access\nand so on")
    patch.setattr(card.cuda, "empty_cache", lambda: card.captures and failing(card.capture_error)())


FAULTS = {
    "too old": (too_old, r"torch .* is not built for the GTX 1080 \(sm_61\)"),
    "old driver": (old_driver, "driver on your system is too old"),
    "no torch": (lambda card, patch: patch.setitem(sys.modules, "torch", None), "-m pip install torch"),
    "too small": (lambda card, patch: setattr(card, "free", 100_000), "the model and its cache need about"),
    "small host": (lambda card, patch: patch.setattr(gpu, "free_memory", lambda: 0), "of main memory"),
    "full": (lambda card, patch: setattr(card, "capture_error", torch.OutOfMemoryError), "ran out of memory"),
    "dead": (dead, "illegal memory access"),
    "idle replay": (lambda card, patch: patch.setattr(simulated_gpu.Graph, "replay", lambda graph: None), "differ"),
    "wrong prefill": (spoiling(lambda batch: batch.length > 1, blurred), "differ"),
    "wrong pair": (spoiling(lambda batch: len(batch.tokens) == 2, lambda logits: logits[::-1]), "differ"),
    "not a number": (spoiling(lambda batch: True, lambda logits: logits * np.nan), "not a number"),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("fault", FAULTS)
def test_auto_goes_on_with_the_cpu_and_an_explicit_device_is_an_error(fault, card, small, monkeypatch):
    expected, (inject, reason) = all_logits(support.load(small), IDS[:19]), FAULTS[fault]
    placed = []

    def watched(*arguments):
        weights = load_weights(*arguments)
        placed.append(weakref.ref(weights.embedding))
        return weights

    monkeypatch.setattr(gpu, "load_weights", watched)
    held_at_release = [False]
    card.cuda.empty_cache = lambda: held_at_release.append(any(weights() is not None for weights in placed))
    inject(card, monkeypatch)
    with pytest.raises(PlayError, match=f"^The GPU cannot be used: .*{reason}.*; use --device cpu$") as refusal:
        support.load(small, CUDA)
    card.captures = 0
    loaded = support.load(small, AUTO)
    (note,) = loaded.info.notes
    assert note.startswith("Running on the CPU") and note.partition(": ")[2] in str(refusal.value)
    assert np.array_equal(all_logits(loaded, IDS[:19]), expected)
    assert not any(held_at_release) and all(weights() is None for weights in placed)


def test_the_probe_crosses_a_page_and_copies_one(card, tiny, monkeypatch, tmp_path):
    def forget_everything(backend, source, target):
        backend.reserve(target + 1)  # or the page would come from memory that can hold anything
        backend._cache.zero_()

    monkeypatch.setattr(gpu, "LADDER", (recipes.FLOAT32,))
    for inject in (
        spoiling(lambda batch: batch.length == 1 and len(batch.pages[0]) > 1, blurred),
        lambda card, patch: patch.setattr(TorchBackend, "copy_page", forget_everything),
    ):
        with monkeypatch.context() as patch, pytest.raises(PlayError, match="differ"):
            inject(card, patch)
            support.load(tiny, CUDA)


def test_an_error_is_not_remembered_and_a_pass_does_not_excuse_one(card, small):
    for error in (torch.OutOfMemoryError, None, RuntimeError, None):
        card.capture_error = error
        assert support.load(small, AUTO).info.runs_on.startswith("cpu" if error else "torch")


@pytest.mark.parametrize("retry", ["asked", "later"])
def test_a_miss_is_remembered_until_the_gpu_is_asked_for_or_a_week_has_passed(
    retry, card, small, probes, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        FAULTS["wrong prefill"][0](card, patch)
        notes = support.load(small, AUTO).info.notes
    assert support.load(small, AUTO).info.notes == notes != ()
    assert len(probes) == len(recipes.LADDER)
    if retry == "later":
        os.utime(*tmp_path.glob("probes/*"), (0, 0))
    assert support.load(small, CUDA if retry == "asked" else AUTO).info.runs_on.startswith("torch")
    assert support.load(small, AUTO).info.runs_on.startswith("torch")


def test_cancelling_the_probe_is_no_fault_of_the_gpu(card, small):
    def report(activity, done):
        if activity == "Comparing with float32":
            raise Cancelled

    with pytest.raises(Cancelled):
        LocalRunner(ModelRef(str(small)), AUTO, report)
    assert support.load(small, AUTO).info.runs_on.startswith("torch")


def test_nothing_is_said_where_no_gpu_was_to_be_used(card, small, monkeypatch):
    fast = support.load(small, Options(precision="fast")).info
    assert "8-bit" in fast.runs_on and not fast.notes and not card.captures
    with pytest.raises(PlayError, match="mode of the CPU kernels"):
        support.load(small, Options(device="cuda", precision="fast"))
    monkeypatch.setattr(card.cuda, "is_available", lambda: False)
    assert support.load(small, AUTO).info.notes == ()
    with pytest.raises(PlayError, match="finds no CUDA device"):
        support.load(small, CUDA)


@pytest.mark.parametrize("shift", [300, 100_000], ids=["imprecise", "overflowing"])
def test_large_keys_get_float32_attention(shift, card, probes, tmp_path):
    model = random_gpt2(n_positions=40)
    projection = model.transformer.h[0].attn.c_attn
    projection.bias.data[36:72] += shift  # moving every key changes no odds, but takes float16's digits
    projection.weight.data[:, :36] *= 300 / shift
    projection.bias.data[:36] *= 300 / shift
    folder = support.save(model, tmp_path / "model")
    loaded = support.load(folder, AUTO)
    assert loaded.info.runs_on.endswith("float32 attention")
    assert_faithful(oracle_logits(model, IDS[:39]), all_logits(loaded, IDS[:39]))
    probes.clear()
    assert support.load(folder, CUDA).info.runs_on == loaded.info.runs_on and not probes


@pytest.mark.parametrize("part", ["swiglu", "down", "attn_out"])
def test_float16_does_not_overflow_where_transformers_does(part, tmp_path):
    model = random_llama()
    mlp, attention = model.model.layers[0].mlp, model.model.layers[0].self_attn
    factors = {
        "swiglu": {mlp.gate_proj: 300, mlp.up_proj: 300, mlp.down_proj: 0.01},
        "down": {mlp.up_proj: 300, mlp.down_proj: 300},
        "attn_out": {attention.v_proj: 300, attention.o_proj: 300},
    }
    for matrix, factor in factors[part].items():
        matrix.weight.data *= factor
    predictor = predictor_for(support.save(model, tmp_path / "model"))
    assert_faithful(oracle_logits(model, IDS), prefilled(predictor, IDS))
    assert not np.isfinite(oracle_logits(model.half(), IDS)).all()


@pytest.mark.parametrize("recipe", recipes.LADDER, ids=lambda recipe: recipe.name)
def test_what_a_used_page_holds_cannot_reach_the_odds(recipe, tiny):
    predictor, texts = predictor_for(tiny, recipe), [tuple(IDS[:70]), tuple(IDS[5:6]), tuple(IDS[9:10])]
    expected = predictor.logits(texts)
    predictor.forget()
    predictor.backend._cache.fill_(torch.nan)
    assert np.array_equal(predictor.logits(texts), expected)


def test_the_attention_of_mps_matches_transformers(tmp_path, monkeypatch):
    monkeypatch.setattr(torch_pass, "fused_attention", torch_pass.plain_attention)
    predictor = predictor_for(support.save(model := random_llama(), tmp_path / "model"))
    assert_faithful(oracle_logits(model, IDS), prefilled(predictor, IDS))


def test_cudnn_is_off_during_attention_only(tiny, monkeypatch):
    attention, states = torch.nn.functional.scaled_dot_product_attention, []

    def watched(*arguments, **keywords):
        states.append(torch.backends.cuda.cudnn_sdp_enabled())
        return attention(*arguments, **keywords)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    prefilled(predictor_for(tiny), IDS)
    assert states == [False, False] and torch.backends.cuda.cudnn_sdp_enabled()


def test_graphs_outlive_other_models_a_growing_cache_and_a_failed_capture(card, tiny):
    kept, plain = predictor_for(tiny, captures=True), predictor_for(tiny)
    kept.backend.reserve(4)
    plain.backend.reserve(4)

    def step(length):
        assert np.array_equal(kept.logits([tuple(IDS[:length])]), plain.logits([tuple(IDS[:length])]))

    for length in range(1, 10):
        step(length)
        predictor_for(tiny, captures=True).logits([(1,)])
    kept.backend.reserve(8)
    step(10)
    card.capture_error = torch.OutOfMemoryError
    with pytest.raises(PlayError, match="memory is full"):
        kept.logits([(1,), (2,)])
    card.capture_error = None
    plain.forget()
    for length in (11, 12, 13):
        step(length)
    assert gc.isenabled()
