"""Each family on both backends and on a simulated GPU, against transformers."""

import hashlib
import json
import tracemalloc
from functools import partial

import numpy as np
import pytest
import simulated_gpu
import support
import torch
from family_models import random_model
from support import BACKENDS, PROSE, all_logits, assert_faithful, oracle_logits
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gpt2_play.engine.backends import devices, torch_pass
from gpt2_play.engine.backends.base import Batch
from gpt2_play.engine.backends.cpu import backend as cpu_backend
from gpt2_play.engine.backends.cpu.team import Team
from gpt2_play.engine.backends.recipes import FLOAT16, FLOAT32_ATTENTION, OutOfRange
from gpt2_play.engine.backends.torch_backend import TorchBackend
from gpt2_play.engine.backends.torch_weights import load_weights
from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import PlayError, quiet
from gpt2_play.engine.generation.predictor import Predictor
from gpt2_play.engine.loading import gpu
from gpt2_play.engine.protocol.models import Options
from gpt2_play.engine.transformer.translation import parse_config

IDS = np.random.default_rng(0).integers(0, 256, 300).tolist()  # several pages and windows, and two chunks of prefill
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 100}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 100}
MODELS = {
    "qwen3": ("qwen3", {}),
    "qwen3, windows and biases": (
        "qwen3",
        {"use_sliding_window": True, "sliding_window": 64, "max_window_layers": 1, "attention_bias": True},
    ),
    "llama 3": ("llama", {"head_dim": 64, "rope_scaling": {"rope_type": "llama3", **LLAMA3}}),
    "llama, linear": ("llama", {"rope_scaling": {"type": "linear", "factor": 3.0}, "hidden_act": "gelu"}),
    "qwen2, yarn": ("qwen2", {"rope_scaling": YARN}),
    "gemma 3": ("gemma3_text", {}),
    "gemma 3, one wide kv head": (
        "gemma3_text",
        {"head_dim": 256, "num_key_value_heads": 1, "query_pre_attn_scalar": 256, "sliding_window": 1},
    ),
    "gpt-neox": ("gpt_neox", {}),
    "gpt-neox, in sequence": ("gpt_neox", {"use_parallel_residual": False, "attention_bias": False, "rotary_pct": 1.0}),
    "gpt-neo": ("gpt_neo", {}),
}


def saved(name, folder):
    family, changes = MODELS[name]
    model = random_model(family, **changes)
    return model, support.save(model, folder)


def stepped(predictor):
    """The logits after IDS[:60] to IDS[:140], each computed beside a shorter text."""
    predictor.forget()
    steps = [predictor.logits([tuple(IDS[:length]), tuple(IDS[5 : length - 30])])[0] for length in range(60, 141)]
    return np.stack(steps)[:, :257]


def in_recipe(folder, recipe, ids, vocabulary=257):
    weights = load_weights(open_checkpoint(folder), vocabulary, torch.device("cpu"), recipe, quiet)
    chunks = Predictor(TorchBackend(weights)).logits_over((*ids, 0), 1)
    return np.concatenate(list(chunks))[:, :vocabulary]


@pytest.fixture
def card(monkeypatch, tmp_path):
    monkeypatch.setattr(gpu, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(devices.gc, "collect", lambda: None)
    return simulated_gpu.SimulatedGpu(monkeypatch)


@pytest.mark.usefixtures("empty_cache")
@pytest.mark.parametrize("name", MODELS)
def test_odds_match_transformers(name, tmp_path):
    model, folder = saved(name, tmp_path / "model")
    reference = oracle_logits(model, IDS)
    for backend, options in BACKENDS.items():
        loaded = support.load(folder, options)
        whole, steps = all_logits(loaded, IDS), stepped(loaded.model.predictor)
        assert_faithful(reference, whole)
        if backend == "cpu":
            assert np.array_equal(steps, whole[59:140])
        else:
            assert support.distance(reference, whole)[0] < 1e-9
            assert support.distance(reference[59:140], steps)[0] < 1e-9


@pytest.mark.parametrize("name", ["EleutherAI/pythia-160m", "EleutherAI/gpt-neo-125m"])
def test_real_weights_pass_the_gate_on_the_cpu_and_in_the_gpus_recipe(name):
    model, tokenizer = support.oracle(name)
    loaded = support.load(name)
    awkward = "It's  cafe\u0301\n\n    你好 😀 <|endoftext|>" + " " * 30
    assert loaded.model.tokenizer.encode(awkward, specials=True) == tokenizer(awkward).input_ids
    ids = tokenizer(PROSE).input_ids[:300]  # past GPT-Neo's window
    assert loaded.model.tokenizer.encode(PROSE)[:300] == ids
    reference = oracle_logits(model, ids)
    kl, error = support.distance(reference, all_logits(loaded, ids))
    assert kl < 1e-5 and error < 0.01  # far inside, as other texts must pass too
    assert_faithful(reference[:48], in_recipe(hub.locate(name, quiet), FLOAT32_ATTENTION, ids[:48], len(tokenizer)))


@pytest.mark.parametrize(
    ("name", "recipe"),
    [("qwen3", FLOAT16), ("gemma 3", FLOAT16), ("gpt-neox", FLOAT32_ATTENTION), ("gpt-neo", FLOAT32_ATTENTION)],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_gpu_takes_the_recipe_that_suits_and_replays_its_steps(name, recipe, card, tmp_path):
    model, folder = saved(name, tmp_path / "model")
    loaded = support.load(folder, Options(device="cuda"))
    assert loaded.info.runs_on == f"torch cpu {recipe.name}" and card.captures
    reference = oracle_logits(model, IDS)
    assert_faithful(reference, all_logits(loaded, IDS))
    loaded.model.predictor.forget()
    steps = [loaded.model.predictor.logits([tuple(IDS[:length])])[0][:257] for length in range(254, 260)]
    assert_faithful(reference[253:259], np.stack(steps))


def test_a_window_with_the_attention_of_mps(tmp_path, monkeypatch):
    monkeypatch.setattr(torch_pass, "fused_attention", torch_pass.plain_attention)
    model, folder = saved("gemma 3", tmp_path / "model")
    assert_faithful(oracle_logits(model, IDS), in_recipe(folder, FLOAT16, IDS))


@pytest.mark.usefixtures("empty_cache")
def test_gemmas_large_activations_overflow_nothing(tmp_path):
    model = random_model("gemma3_text")
    for layer in model.model.layers:
        layer.pre_feedforward_layernorm.weight.data += 300
        layer.post_feedforward_layernorm.weight.data *= 200_000
    folder, reference = support.save(model, tmp_path / "model"), oracle_logits(model, IDS)
    assert_faithful(reference, in_recipe(folder, FLOAT16, IDS))
    assert_faithful(reference, all_logits(support.load(folder), IDS))
    assert not np.isfinite(oracle_logits(model.half(), IDS)).all()


def test_keys_that_their_norm_takes_beyond_float16_rule_it_out(tmp_path):
    model = random_model("qwen3")
    model.model.layers[1].self_attn.k_norm.weight.data *= 20_000
    with pytest.raises(OutOfRange, match=r"1\.qkv"):
        in_recipe(support.save(model, tmp_path / "model"), FLOAT16, IDS)


ARCHIVE_BITS = {  # of the logits that archives are coded with; should one change, archives no longer open
    "qwen3, windows and biases": "cfc4cdc170fb",
    "llama 3": "19c2d4eb2bd1",
    "qwen2, yarn": "35ba82d8e2c6",
    "gemma 3": "b02188ae59ac",
    "gpt-neox": "9dbbe5e4cef0",
    "gpt-neo": "60939f8dfc35",
}


@pytest.mark.parametrize("name", ARCHIVE_BITS)
def test_archives_open_again_and_keep_their_bits(name, cli, tmp_path):
    _, folder = saved(name, tmp_path / "model")
    loaded = support.for_archives(folder)
    assert hashlib.sha256(all_logits(loaded, IDS).tobytes()).hexdigest()[:12] == ARCHIVE_BITS[name]
    (tmp_path / "text").write_text(text := "the tide came in. " * 25)
    assert cli("compress", "text", "-m", folder, "-o", "packed").status == 0
    assert (tmp_path / "packed").stat().st_size < len(text) / 2
    assert cli("decompress", "packed", "-m", folder, "-o", "again").status == 0
    assert (tmp_path / "again").read_text() == text


class Allocations(TorchDispatchMode):
    total = 0

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        result = operation(*arguments, **keywords or {})
        if not operation.is_view:
            self.total += sum(each.nbytes for each in tree_leaves(result) if isinstance(each, torch.Tensor))
        return result


@pytest.mark.usefixtures("card")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_long_context_takes_no_memory_until_it_is_used(device, tmp_path):
    def memory(context):
        model = random_model("gemma3_text", max_position_embeddings=context, num_hidden_layers=2)
        folder = support.save(model, tmp_path / str(context))
        support.load(folder, Options(device=device))  # packing and probing are done
        tracemalloc.start()
        try:
            with Allocations() as tensors:
                support.load_model(folder, Options(device=device)).generate("Hi", max_tokens=2, ignore_eos=True)
            return tracemalloc.get_traced_memory()[1] + tensors.total
        finally:
            tracemalloc.stop()

    short = memory(1024)
    assert memory(131_072) < short + 2**19  # one number for each position would be as much


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_odds_stay_right_while_everything_grows_with_the_text(backend, tmp_path):
    model = random_model("gemma3_text", max_position_embeddings=131_072, num_hidden_layers=2)
    loaded, ids = support.load(support.save(model, tmp_path / "model"), BACKENDS[backend]), IDS * 7
    first = all_logits(loaded, ids[:10])
    assert_faithful(oracle_logits(model, ids), all_logits(loaded, ids))
    assert np.allclose(all_logits(loaded, ids[:10]), first, atol=1e-5)


def test_a_text_that_outgrows_the_memory_is_refused(tmp_path, monkeypatch):
    loaded = support.load(support.save(random_model("qwen3", max_position_embeddings=131_072), tmp_path / "model"))
    monkeypatch.setattr("gpt2_play.engine.backends.machine.free_memory", lambda: 0)
    with pytest.raises(PlayError, match="memory more, for this much text"):
        all_logits(loaded, IDS * 4)
    assert len(all_logits(loaded, IDS)) == len(IDS)


def config_of(family, **changes):
    return parse_config(json.loads(random_model(family).config.to_json_string(use_diff=False)) | changes)


def test_listed_divisors_stand_for_llama_3s_scaling():
    scaled = random_model("llama", rope_scaling={"rope_type": "llama3", **LLAMA3}).model.rotary_emb.inv_freq
    divisors = (random_model("llama").model.rotary_emb.inv_freq / scaled).tolist()
    config = config_of("llama", rope_scaling={"rope_type": "divisors", "divisors": divisors})
    assert len(set(divisors)) > 2 and np.allclose(config.layer(0).rope.frequencies(), scaled, rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "change", "named"),
    [
        ("llama", {"rope_scaling": {"rope_type": "longrope"}}, "longrope"),
        ("llama", {"rope_scaling": {"rope_type": "linear", "factor": 0}}, "factor"),
        ("llama", {"rope_scaling": {"rope_type": "divisors", "divisors": [1, 2]}}, "divisors"),
        ("llama", {"rope_scaling": LLAMA3 | {"rope_type": "llama3", "low_freq_factor": 4.0}}, "low_freq_factor"),
        ("qwen3", {"head_dim": 10**9}, "head_size"),
        ("qwen3", {"layer_types": ["sliding_attention"] * 3}, "layer_types"),
        ("gemma3_text", {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3_text", {"sliding_window": None}, "sliding_window"),
        ("gemma3_text", {"num_hidden_layers": 10**12}, "num_hidden_layers"),
        ("gpt_neox", {"rope_parameters": None, "rotary_pct": 0.2}, "rotary_pct"),
        ("gpt_neo", {"attention_layers": ["global", "sparse"] * 2}, "sparse"),
        ("gpt_neo", {"num_layers": 5}, "attention_layers"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(family, change, named):
    with pytest.raises(PlayError, match=named):
        config_of(family, **change)


def test_info_keeps_its_keys(cli, tmp_path):
    shown = cli("info", saved("gemma 3", tmp_path / "model")[1], "--json").json
    shape = {"vocabulary": 257, "context": 400, "layers": 3, "width": 48, "hidden": 100, "heads": 4, "kv_heads": 2}
    arithmetic = {"head_size": 32, "activation": "geglu_tanh", "norm": "rms", "epsilon": 1e-6, "rope_base": 1e6}
    scales = {"window": 70, "scale_by_head_size": False, "scale_by_layer": False}
    assert shown.items() >= (shape | arithmetic | scales).items()
    assert config_of("llama").summary()["activation"] == "swiglu"


def test_a_pass_that_an_interrupt_left_running_ends_before_the_next_is_written(tiny):
    made = support.load(tiny).model.predictor.backend
    backend = cpu_backend.CpuBackend(made.config, made._arrays, Team(1))  # no helper gets ahead
    abandoned, wanted = Batch([IDS[:9]], [0], [[0]], 9), Batch([IDS[20:29]], [0], [[1]], 9)
    expected = backend.begin(wanted)()
    backend.begin(abandoned)
    assert np.array_equal(backend.begin(wanted)(), expected)


def test_torchs_settings_neither_reach_a_pass_nor_are_changed(tiny, monkeypatch, request):
    def settings():
        cuda, cpu = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
        return cuda.fp32_precision, cpu.fp32_precision, cuda.allow_fp16_accumulation, torch.get_num_threads()

    expected = all_logits(support.load(tiny, support.TORCH), IDS[:20])
    monkeypatch.setattr("gpt2_play.engine.loading.choice.usable_cores", lambda: 1)
    for matmul, name, value in (
        (torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        (torch.backends.mkldnn.matmul, "fp32_precision", "bf16"),
        (torch.backends.cuda.matmul, "allow_fp16_accumulation", True),
    ):
        request.addfinalizer(partial(setattr, matmul, name, getattr(matmul, name)))
        setattr(matmul, name, value)
    own, in_passes, embed = settings(), set(), torch_pass.Pass.embed
    monkeypatch.setattr(torch_pass.Pass, "embed", lambda operations: in_passes.add(settings()) or embed(operations))
    with torch.autocast("cpu"):
        assert np.allclose(all_logits(support.load(tiny, support.TORCH), IDS[:20]), expected, atol=1e-5)
    assert in_passes == {("ieee", "ieee", False, 1)} and settings() == own
