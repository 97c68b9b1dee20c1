"""LoRAs that real PEFT wrote, against what real PEFT merges."""

import json
import logging
import shutil
from functools import partial

import numpy as np
import peft
import pytest
import support
import torch
from family_models import random_model
from hub_stand_in import point_at, served
from huggingface_hub import hf_hub_download
from llama_server import free_port
from safetensors.torch import load_file
from support import all_logits, assert_faithful, distance, oracle_logits, random_gpt2, random_llama

from gpt2_play.engine.checkpoints import hub, lora
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.checkpoints.inventory import look_up, on_disk
from gpt2_play.engine.compression import archive
from gpt2_play.engine.errors import NotDownloaded, PlayError, quiet
from gpt2_play.engine.protocol.catalogue import KNOWN_MODELS, PINS
from gpt2_play.engine.transformer.checkpoint import Tensor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

IDS = list(range(3, 250, 7))
TEXT = b"a" * 300
BASES = {
    "gpt2": random_gpt2,
    "llama": random_llama,
    "tied": lambda: random_llama(tie_word_embeddings=True),
    "qwen2": lambda: random_llama("Qwen2"),
    **{family: partial(random_model, family) for family in ("qwen3", "gemma3_text", "gpt_neox", "gpt_neo")},
}


def train(model, folder, base=None, config=None, saving=None, **options):
    """Writes an adapter whose weights have all moved."""
    adapted = peft.get_peft_model(
        model, config or peft.LoraConfig(**{"r": 4, "target_modules": "all-linear"} | options)
    )
    with torch.no_grad():
        for weight in adapted.parameters():
            if weight.requires_grad:
                weight += 0.1 * torch.randn_like(weight)
    adapted.save_pretrained(folder, **saving or {})
    edit(folder, base_model_name_or_path=base and str(base))
    return folder


def edit(folder, **changes):
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_as_peft_merges(path, base, adapter=None):
    loaded = support.load(path)
    bare = oracle_logits(base, IDS)
    merged = oracle_logits(peft.PeftModel.from_pretrained(base, adapter or path).merge_and_unload().eval(), IDS)
    assert_faithful(merged, all_logits(loaded, IDS))
    assert distance(merged, bare)[0] > 1e-3
    return loaded


@pytest.mark.parametrize(
    ("base", "options"),
    [
        ("gpt2", {}),
        ("gpt2", {"target_modules": ["attn.c_proj"], "use_rslora": True, "lora_alpha": 5}),  # square
        ("gpt2", {"target_modules": ["wpe", "c_fc"], "bias": "all"}),
        ("gpt2", {"target_modules": ["wte", "lm_head"]}),
        ("gpt2", {"modules_to_save": ["wte", "ln_f"]}),
        ("gpt2", {"use_dora": True}),
        ("llama", {"rank_pattern": {"q_proj": 2, r"^model\.layers\.1.*": 7}, "alpha_pattern": {"mlp.up_proj": 20}}),
        ("llama", {"target_modules": ["embed_tokens", "lm_head", "k_proj"], "init_lora_weights": "gaussian"}),
        ("llama", {"target_modules": ["v_proj"], "layers_to_transform": [1], "modules_to_save": ["lm_head"]}),
        ("llama", {"use_dora": True, "saving": {"safe_serialization": False}}),
        ("tied", {"modules_to_save": ["lm_head"]}),
        ("tied", {"modules_to_save": ["embed_tokens", "lm_head"]}),
        ("tied", {"modules_to_save": ["lm_head"], "ensure_weight_tying": True}),
        ("tied", {"target_modules": ["lm_head"]}),
        ("tied", {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}),
        ("tied", {"target_modules": ["embed_tokens"], "modules_to_save": ["lm_head"]}),
        ("qwen2", {"target_modules": ["q_proj", "v_proj"], "lora_bias": True}),
        ("qwen2", {"bias": "lora_only"}),
        ("qwen3", {}),
        ("gemma3_text", {"modules_to_save": ["embed_tokens", "q_norm"]}),
        ("gpt_neox", {"target_modules": ["query_key_value", "embed_in", "embed_out", "lm_head"]}),
        ("gpt_neo", {}),
    ],
)
def test_a_lora_is_merged_as_peft_merges_it(base, options, tmp_path):
    folder = train(BASES[base](), tmp_path / "adapter", support.save(BASES[base](), tmp_path / "base"), **options)
    info = assert_as_peft_merges(folder, BASES[base]()).info
    assert info.variant == ("DoRA" if "use_dora" in options else "LoRA")
    trained = oracle_logits(peft.PeftModel.from_pretrained(BASES[base](), folder).eval(), IDS)
    is_as_trained = distance(trained, all_logits(support.load(folder), IDS))[0] < 5e-5
    assert is_as_trained == (not info.notes)


def test_a_lora_on_real_gpt2_whose_file_has_other_names(tmp_path):
    from transformers import AutoModelForCausalLM

    base = hub.locate("distilgpt2", quiet)
    model = AutoModelForCausalLM.from_pretrained(base)
    folder = train(model, tmp_path / "adapter", KNOWN_MODELS["distilgpt2"].repository, target_modules=["c_attn"])
    expected = peft.PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base), folder).merge_and_unload()
    merged = open_checkpoint(folder).read("5.qkv.weight")
    np.testing.assert_allclose(merged.T, expected.transformer.h[5].attn.c_attn.weight.detach(), atol=1e-6)


def test_a_vocabulary_that_grew_in_training(tmp_path, cli):
    def grown():
        (model := BASES["tied"]()).resize_token_embeddings(258, mean_resizing=False)
        return model

    base = support.save(BASES["tied"](), tmp_path / "base")
    folder = train(grown(), tmp_path / "adapter", base, saving={"save_embedding_layers": True})
    cli("info", folder).assert_refused("257 tokens", "258")
    support.write_byte_tokenizer(folder)
    (folder / "added_tokens.json").write_text('{"<new>": 257}')
    assert len(assert_as_peft_merges(folder, grown()).model.tokenizer.pieces) == 258


def test_the_product_is_exact_so_that_no_machine_can_round_it_otherwise():
    chance = np.random.default_rng(0)
    down, up = (np.float32(chance.normal(size=size) * 10 ** chance.uniform(-3, 3, size)) for size in [(64, 9), (7, 64)])

    def merged(order):
        parts = {"m.lora_A.weight": down[order], "m.lora_B.weight": up[:, order], "m.weight": np.zeros((7, 9))}
        tensors = {name: Tensor(values.shape, values.copy, "float32") for name, values in parts.items()}
        return lora.Merger({"r": 64, "lora_alpha": 64}, False, False).merge(
            {"m.weight": tensors.pop("m.weight")}, tensors, "wte.weight"
        )["m.weight"]

    grids = lora._on_a_grid(up, 23), lora._on_a_grid(down.T, 23).T
    assert np.array_equal(grids[0] @ grids[1], sum(np.outer(grids[0][:, at], grids[1][at]) for at in range(64)))
    assert np.array_equal(merged(np.arange(64)).read(), merged(chance.permutation(64)).read())


@pytest.fixture
def adapter(tiny, tmp_path):
    return train(random_gpt2(), tmp_path / "runs" / "adapter", tiny)


def test_where_the_base_is_found(adapter, tiny, tmp_path, cli, monkeypatch):
    shutil.copytree(tiny, tmp_path / "models" / "base")
    monkeypatch.chdir(tiny)
    edit(adapter, base_model_name_or_path="./models/base")
    assert_as_peft_merges(adapter / "adapter_model.safetensors", random_gpt2(), adapter)
    for named, cause in ((None, "names no base"), ("/gone/base", "/gone/base"), (str(adapter), "no folder")):
        edit(adapter, base_model_name_or_path=named)
        cli("info", adapter).assert_refused(cause, "base_model_name_or_path")
    shutil.copytree(tiny, adapter, dirs_exist_ok=True)
    for path in (adapter, adapter / "model.safetensors"):
        assert_as_peft_merges(path, random_gpt2(), adapter)
    assert cli("info", adapter, "--json").json["variant"] == "LoRA"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"init_lora_weights": "pissa"}, "init_lora_weights to pissa"),
        ({"layer_replication": [[0, 1], [0, 2]]}, "layer_replication"),
        ({"alora_invocation_tokens": [1]}, "alora_invocation_tokens"),
        ({"trainable_token_indices": [1]}, "trainable_token_indices"),
        ({"of_next_year": 1}, "of_next_year"),
        ({"task_type": "SEQ_CLS"}, "SEQ_CLS"),
        ({"use_dora": True}, "use_dora"),
        ({"r": 5}, "rank 5"),
        ({"lora_alpha": "much"}, "wrong kind"),
        ({"rank_pattern": [1]}, "wrong kind"),
        ({"alpha_pattern": {"(": 1}}, "pattern '('"),
    ],
)
def test_settings_that_cannot_be_honoured_are_named(adapter, changes, cause, cli):
    edit(adapter, **changes)
    cli("info", adapter).assert_refused("adapter_config.json", cause)


def test_other_kinds_and_other_bases_are_named(adapter, tiny, tmp_path, cli):
    kinds = (peft.IA3Config(), peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    for config in kinds:
        folder = train(random_gpt2(), tmp_path / config.peft_type.value, tiny, config)
        cli("info", folder).assert_refused(config.peft_type.value, "only LORA")
    for changes in ({"n_layer": 1}, {"n_embd": 24}):
        edit(adapter, base_model_name_or_path=str(support.save(random_gpt2(**changes), tmp_path / "other")))
        cli("info", adapter).assert_refused("another base")
    (adapter / "adapter_model.safetensors").unlink()
    cli("info", adapter).assert_refused("no adapter_model.safetensors")


def test_caches_and_archives_follow_the_adapter_but_not_its_place(adapter, tiny, tmp_path, cli):
    loaded, packed = support.load(adapter), cli("compress", "-m", adapter, stdin=TEXT).out
    hashes = {support.for_archives(path).weights_hash for path in (adapter, tiny)}
    edit(adapter, base_model_name_or_path=str(shutil.copytree(tiny, tmp_path / "moved")))
    assert support.for_archives(adapter).weights_hash in hashes
    assert cli("decompress", "-m", adapter, stdin=packed).out == TEXT
    edit(adapter, lora_alpha=30)
    assert loaded.is_stale()
    assert_as_peft_merges(adapter, random_gpt2())
    assert len({*hashes, support.for_archives(adapter).weights_hash}) == 3


def test_an_archive_that_was_made_when_the_adapter_was_passed_over_opens(tmp_path, cli):
    model = random_gpt2()
    with torch.no_grad():  # it then expects a letter to repeat, and the archive is not merely stored
        model.transformer.wte.weight *= 6
    folder = support.save(model, tmp_path / "model")
    packed = cli("compress", "-m", folder, stdin=TEXT).out
    assert not archive.Archive.parse(packed).flags & archive.STORED
    train(model, folder)
    assert cli("decompress", "-m", folder, stdin=packed).out == TEXT
    assert cli("compress", "-m", folder, stdin=TEXT).out != packed
    edit(folder, peft_type="IA3")
    assert cli("decompress", "-m", folder, stdin=packed).out == TEXT


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    with served(tmp_path, monkeypatch) as running:
        yield running


def test_a_base_on_the_hub_is_fetched_only_when_asked_for(stand_in, adapter, tiny, cli):
    stand_in.commit("us/tiny", support.save(random_gpt2(n_layer=1), adapter.with_name("other")))
    stand_in.commit("us/tiny", tiny, "v1")
    edit(adapter, base_model_name_or_path="us/tiny", revision="v1")
    cli("info", adapter).assert_refused("gpt2-play info us/tiny@v1")
    assert stand_in.requests == 0
    stand_in.commit("us/tuned", adapter)
    with pytest.raises(PlayError, match="gpt2-play info us/tiny@v1"):
        look_up("us/tuned")
    cli("info", "us/tuned").assert_refused("gpt2-play info us/tiny@v1")
    assert "model.safetensors" not in stand_in.fetched and cli("info", "us/tiny@v1").status == 0
    requests = stand_in.requests
    assert_as_peft_merges("us/tuned", random_gpt2(), adapter)
    assert [each.name for each in on_disk()] == ["us/tiny@v1", "us/tuned"] and stand_in.requests == requests


def test_a_base_by_its_long_name_is_the_one_with_the_short_name(stand_in, adapter, tiny):
    stand_in.commit(KNOWN_MODELS["gpt2"].repository, tiny, commit=PINS["gpt2"])
    hub.locate("gpt2", quiet)
    edit(adapter, base_model_name_or_path=KNOWN_MODELS["gpt2"].repository)
    assert support.load(adapter).info.variant == "LoRA"


def test_a_base_that_training_cached_without_its_tokenizer(stand_in, adapter, tiny):
    stand_in.commit("us/tiny", tiny)
    for file in ("config.json", "model.safetensors"):
        hf_hub_download("us/tiny", file)
    support.write_byte_tokenizer(adapter)
    edit(adapter, base_model_name_or_path="us/tiny")
    assert_as_peft_merges(adapter, random_gpt2())


def test_another_kind_on_the_hub_is_refused_before_its_weights(stand_in, adapter, cli):
    edit(adapter, peft_type="IA3")
    stand_in.commit("us/tuned", adapter)
    cli("info", "us/tuned").assert_refused("IA3")
    assert stand_in.fetched == ["adapter_config.json"]


def test_a_repository_that_was_cached_without_its_adapter_does_not_run_bare(stand_in, adapter, tiny, monkeypatch):
    shutil.copytree(tiny, adapter, dirs_exist_ok=True)
    for name, folder in (("us/tuned", adapter), ("us/plain", tiny)):
        stand_in.commit(name, folder)
        for file in tiny.iterdir():
            hf_hub_download(name, file.name)
    point_at(f"http://127.0.0.1:{free_port()}", monkeypatch)
    assert "could not be asked" in support.load("us/tuned").info.notes[0]
    point_at(stand_in.url, monkeypatch)
    with pytest.raises(NotDownloaded):
        hub.locate("us/tuned", quiet, may_download=False)
    assert_as_peft_merges("us/tuned", random_gpt2(), adapter)
    assert load_file(hub.locate("us/plain", quiet) / "model.safetensors")
    requests = stand_in.requests
    assert not support.load("us/plain").info.notes and hub.locate("us/tuned", quiet) and stand_in.requests == requests


def test_a_download_leaves_the_hubs_logging_as_it_was(stand_in, tiny):
    def settings():
        return logger.level, [list(handler.filters) for handler in logger.handlers]

    logger = logging.getLogger("huggingface_hub")
    stand_in.commit("us/tiny", tiny)
    before, during = settings(), []
    hub.locate("us/tiny", lambda *report: during.append(logger.level))
    assert settings() == before and set(during) == {logging.WARNING}
