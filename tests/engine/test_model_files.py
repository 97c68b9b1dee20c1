"""A model's files as people really leave them: edited, half fetched, overwritten, or spread over a run's folders."""

import ast
import json
import pickle
import shutil
import subprocess
import sys
from importlib.util import resolve_name

import numpy as np
import pytest
import support
import tokenizers
import torch
import writers
from safetensors.torch import load_file, save_file
from support import all_logits, assert_faithful, oracle_logits, random_gpt2, random_llama

from gpt2_play.engine.backends.cpu import weight_cache
from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import NotDownloaded, PlayError, quiet
from gpt2_play.engine.generation.prompts import encode_prompt
from gpt2_play.engine.kernels import jit
from gpt2_play.engine.loading.opening import open_model
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.tokenizing import files, gpt2

IDS = np.random.default_rng(0).integers(0, 60, 30).tolist()
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 548105171\n"

pytestmark = pytest.mark.usefixtures("empty_cache")


def edit_json(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def edit_weights(folder, changes):
    """None removes a weight."""
    state = {name: weight.clone() for name, weight in load_file(folder / "model.safetensors").items()} | changes
    save_file({name: weight for name, weight in state.items() if weight is not None}, folder / "model.safetensors")


def prompt_ids(folder, text):
    return list(encode_prompt(open_model(ModelRef(str(folder)), quiet)[1], (Text(text),), False).ids)


@pytest.fixture
def folder(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


@pytest.fixture
def checkpoint(tmp_path):
    """A run's checkpoint with a vocabulary of GPT-2's size, and no tokenizer."""
    random_gpt2(vocab_size=50257, n_embd=6, n_layer=1, bos_token_id=50256, eos_token_id=50256).save_pretrained(
        path := tmp_path / "run" / "checkpoint-500"
    )
    return path


@pytest.fixture
def stock():
    return tokenizers.Tokenizer.from_file(str(hub.locate("gpt2", quiet) / "tokenizer.json"))


def test_a_head_that_differs_is_used_even_if_it_is_said_to_be_tied(folder):
    from transformers import AutoModelForCausalLM

    tied = random_gpt2()
    edit_weights(folder, {"lm_head.weight": tied.lm_head.weight.detach().flip(0)})
    expected = oracle_logits(AutoModelForCausalLM.from_pretrained(folder), IDS)
    assert support.distance(expected, oracle_logits(tied, IDS))[0] > 1
    assert_faithful(oracle_logits(tied, IDS), all_logits(support.for_archives(folder), IDS))
    assert_faithful(expected, all_logits(support.load(folder), IDS))
    edit_weights(folder, {"lm_head.weight": tied.lm_head.weight.detach()})
    assert open_checkpoint(folder).parameters == tied.num_parameters()


def test_nanogpt_with_a_head_of_its_own_or_a_missing_bias(tmp_path, cli):
    model = random_gpt2(activation_function="gelu", tie_word_embeddings=False)
    writers.nanogpt(model, path := tmp_path / "ckpt.pt")
    support.write_byte_tokenizer(tmp_path)
    loaded = support.load(path)
    assert_faithful(oracle_logits(model, IDS), all_logits(loaded, IDS))
    assert "GELU" in loaded.info.notes[0] and b"GELU" in cli("info", path).err
    saved = torch.load(path)
    del saved["model"]["transformer.h.1.mlp.c_fc.bias"]
    torch.save(saved, path)
    cli("info", path).assert_refused("h.1.mlp.c_fc.bias")


def test_torch_tensors_that_are_views_of_one_storage(folder):
    state = (model := random_gpt2()).state_dict()
    flat = torch.cat([torch.zeros(3), *(weight.t().flatten() for weight in state.values())]).bfloat16()
    parts = flat[3:].split([weight.numel() for weight in state.values()])
    views = {name: part.view(weight.t().shape).t() for (name, weight), part in zip(state.items(), parts, strict=True)}
    (folder / "model.safetensors").unlink()
    torch.save({"h.0.attn.bias": torch.zeros(0)} | views, folder / "pytorch_model.bin")
    assert_faithful(oracle_logits(model.bfloat16().float(), IDS), all_logits(support.load(folder), IDS))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"transformer.h.0.attn.c_attn.bias": None}, "has no h.0.attn.c_attn.bias"),
        ({"transformer.ln_f.bias": None}, "has no ln_f.bias"),
        ({"lm_head.bias": torch.ones(257)}, "lm_head.bias"),
        ({"transformer.wpe.weight": torch.ones(96, 36, dtype=torch.int8)}, "wpe.weight has the dtype int8"),
    ],
)
def test_weights_that_would_run_and_be_wrong_are_named(folder, changes, cause, cli):
    edit_weights(folder, changes)
    cli("info", folder).assert_refused(cause)
    assert cause in support.for_archives(folder).model.info.notes[0]


def test_one_missing_bias_of_three_is_named(tmp_path, cli):
    edit_weights(support.save(random_llama("Qwen2"), tmp_path), {"model.layers.1.self_attn.k_proj.bias": None})
    cli("info", tmp_path).assert_refused("has no layers.1.self_attn.k_proj.bias")


@pytest.mark.parametrize(
    "name",
    [
        "model.safetensors",
        "pytorch_model.bin",
        "model.safetensors.index.json",
        "config.json",
        "tokenizer.json",
        "vocab.json",
        "merges.txt",
        "tokenizer.model",
        "chat_template.jinja",
    ],
)
def test_a_git_lfs_pointer_is_named(folder, name, cli):
    for replaced in {"pytorch_model.bin": ["model.safetensors"], "tokenizer.model": ["vocab.json"]}.get(name, []):
        (folder / replaced).unlink()
    if name.endswith("index.json"):
        (folder / "model.safetensors").unlink()
    (folder / name).write_text(POINTER)
    cli("info", folder).assert_refused(name, "git lfs pull")


def test_a_git_lfs_pointer_given_by_itself(tiny, tmp_path, cli):
    (path := tmp_path / "some.bin").write_text(POINTER)
    for arguments in (["info", path], ["info", tiny, "--tokenizer", path], ["score", path, "-m", tiny]):
        cli(*arguments).assert_refused("git lfs pull")


@pytest.mark.parametrize(
    "name",
    [
        "config.json",
        "generation_config.json",
        "merges.txt",
        "tokenizer.json",
        "tokenizer_config.json",
        "special_tokens_map.json",
        "added_tokens.json",
        "chat_template.jinja",
        "adapter_config.json",
    ],
)
def test_a_model_is_stale_once_any_input_changes_or_appears(folder, name):
    loaded = support.load(folder)
    (folder / "trainer_state.json").write_text("{}")
    assert not loaded.is_stale()
    with (folder / name).open("a") as file:
        file.write("\n")
    assert loaded.is_stale()


def test_packed_weights_follow_the_readers_code(folder, empty_cache, tmp_path, monkeypatch):
    readers = shutil.copytree(jit.ENGINE / "checkpoints", tmp_path / "readers")
    monkeypatch.setattr(weight_cache.checkpoints, "__file__", str(readers / "__init__.py"))
    for count in (1, 1, 2):
        if count == 2:
            (readers / "names.py").write_text("# mended")
        support.load(folder)
        assert len(list(empty_cache.glob("weights/*"))) == count


def test_compiled_kernels_are_keyed_on_every_file_that_they_take_a_name_from():
    keyed = {path for pattern in jit.KERNEL_SOURCES for path in jit.ENGINE.glob(pattern)}
    needed = set()
    for path in jit.ENGINE.rglob("*.py"):
        package = ".".join(["gpt2_play.engine", *path.parent.relative_to(jit.ENGINE).parts])
        imports = [node for node in ast.parse(path.read_text("utf-8")).body if isinstance(node, ast.ImportFrom)]
        if any(alias.name in ("kernel", "routine", "inlined", "intrinsic") for node in imports for alias in node.names):
            modules = {resolve_name("." * node.level + (node.module or ""), package) for node in imports}
            ours = (module.split(".")[2:] for module in modules if module.startswith("gpt2_play."))
            needed |= {path, *(jit.ENGINE.joinpath(*parts).with_suffix(".py") for parts in ours)}
    assert jit.ENGINE / "backends" / "base.py" in needed and needed <= keyed


OVERWRITER = """
import random, sys, time
from pathlib import Path

content = Path(sys.argv[1]).read_bytes()
for _ in range(300):
    Path(sys.argv[1]).write_bytes(content)
    time.sleep(random.random() / 200)
"""
READER = """
import subprocess, sys
from pathlib import Path
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import PlayError

for path in map(Path, sys.argv[2:]):
    open_checkpoint(path)
    writer = subprocess.Popen([sys.executable, "-c", sys.argv[1], path])
    while writer.poll() is None:
        try:
            checkpoint = open_checkpoint(path)
            for name in checkpoint.tensors:
                checkpoint.read(name)
        except PlayError as error:
            print(error)
"""


def test_a_checkpoint_that_is_overwritten_all_the_time_does_not_end_the_process(folder, tmp_path):
    writers.nanogpt(random_gpt2(), tmp_path / "ckpt.pt")
    paths = (folder / "model.safetensors", tmp_path / "ckpt.pt")
    printed = subprocess.check_output([sys.executable, "-c", READER, OVERWRITER, *paths], text=True)
    assert all(f"{path} changed while it was being read" in printed for path in paths)


@pytest.mark.parametrize("backend", support.BACKENDS)
def test_a_checkpoint_that_is_saved_again_while_it_loads(folder, backend, empty_cache):
    from gpt2_play.engine.worker.local import LocalRunner

    def save_midway(activity, done):
        if done:
            random_gpt2(n_inner=8).save_pretrained(folder)

    with pytest.raises(PlayError, match="changed while it was being read"):
        LocalRunner(ModelRef(str(folder)), support.BACKENDS[backend], save_midway)
    assert not list(empty_cache.glob("weights/*"))


def test_gpt2s_vocabulary_with_another_pipeline(checkpoint, stock):
    from transformers import AutoTokenizer

    AutoTokenizer.from_pretrained(hub.locate("gpt2", quiet)).save_pretrained(checkpoint)
    assert files.read(checkpoint).name == "GPT-2 byte pairs"
    AutoTokenizer.from_pretrained(checkpoint, add_bos_token=True).save_pretrained(checkpoint)
    assert prompt_ids(checkpoint, "Hello") == [50256, 15496]
    stock.normalizer = tokenizers.normalizers.NFC()
    stock.save(str(checkpoint / "tokenizer.json"))
    assert prompt_ids(checkpoint, "cafe\u0301") == [66, 1878, 2634]
    assert files.read(checkpoint).fingerprint == gpt2.FINGERPRINT


@pytest.mark.parametrize(
    "change",
    [
        lambda file: file["model"].update(merges=file["model"]["merges"][:1000]),
        lambda file: file["pre_tokenizer"].update(use_regex=False),
        lambda file: file["pre_tokenizer"].update(add_prefix_space=True),
        lambda file: file["added_tokens"][0].update(lstrip=True),
    ],
)
def test_tiktoken_is_only_for_gpt2s_whole_pipeline(tmp_path, stock, change):
    change(description := json.loads(stock.to_str()))
    edit_json(tmp_path / "tokenizer.json", **description)
    text = "Kettles\n\nboil <|endoftext|>"
    expected = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")).encode(text).ids
    assert files.read(tmp_path).encode(text, specials=True) == expected != stock.encode(text).ids


def test_a_tokenizer_in_the_runs_folder_beats_a_guess(checkpoint, stock, cli):
    guessed = support.load(checkpoint)
    assert "GPT-2's is assumed" in guessed.info.notes[0]
    assert b"GPT-2's is assumed" in cli("tokenize", "-m", checkpoint, "Hello").err
    description = json.loads(stock.to_str())
    description["model"]["vocab"] |= {"Hello": 17250, "Hi": 15496}
    edit_json(checkpoint.parent / "tokenizer.json", **description)
    assert guessed.is_stale() and prompt_ids(checkpoint, "Hello") == [17250]
    assert support.for_archives(checkpoint).model.tokenizer.fingerprint == gpt2.FINGERPRINT
    support.write_byte_tokenizer(checkpoint)
    cli("info", checkpoint).assert_refused("257 tokens", "50,257")


def test_a_datasets_characters_that_do_not_fit_are_not_passed_over(tmp_path, cli):
    writers.nanogpt(random_gpt2(vocab_size=50304, n_embd=6), tmp_path / "out" / "ckpt.pt")
    (tmp_path / "out" / "meta.pkl").write_bytes(pickle.dumps({"itos": list("abc")}))
    cli("info", tmp_path / "out").assert_refused("meta.pkl has 3 tokens")


def test_a_guess_is_not_downloaded_unasked(checkpoint, tmp_path, monkeypatch):
    unasked = ModelRef(str(checkpoint), may_download=False)
    assert open_model(unasked, quiet)[1].fingerprint == gpt2.FINGERPRINT
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "nothing"))
    monkeypatch.setattr(hub, "fetch_file", lambda *arguments: pytest.fail("it was fetched"))
    with pytest.raises(NotDownloaded):
        open_model(unasked, quiet)
    with pytest.raises(NotDownloaded):
        support.archive_model.load(unasked, None, quiet)


def test_a_token_that_was_added_without_resizing_the_model(checkpoint, stock, folder, cli):
    stock.add_special_tokens(["<pad>"])
    stock.save(str(checkpoint / "tokenizer.json"))
    edit_json(folder / "tokenizer_config.json", pad_token="<pad>")
    for path, expected in ((checkpoint, [17250]), (folder, [39, 72])):
        assert cli("generate", "-m", path, "Hi", "-n", 1, "--json").json["prompt_ids"] == expected
        cli("generate", "-m", path, "Hi<pad>").assert_refused("<pad>")


def test_stop_tokens_and_what_archives_start_from(folder):
    edit_json(folder / "special_tokens_map.json", bos_token="a", eos_token="b")
    edit_json(folder / "generation_config.json", eos_token_id=[7, 9])
    tokenizer = support.load(folder).model.tokenizer
    assert (tokenizer.start, tokenizer.stops) == (64, {65, 7, 9})
    assert support.for_archives(folder).model.tokenizer.start == 256


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"tokenizer_class": "CodeLlamaTokenizer"}, "tokenizer_class CodeLlamaTokenizer"),
        ({"add_eos_token": True}, "add_eos_token"),
        ({"fix_mistral_regex": True}, "fix_mistral_regex"),
        ({"add_bos_token": True, "bos_token": "<s>"}, "<s>"),
    ],
)
def test_a_tokenizer_setting_that_cannot_be_honoured_is_named(folder, setting, cause, cli):
    edit_json(folder / "tokenizer_config.json", **setting)
    cli("generate", "-m", folder, "Hi").assert_refused(cause)
