import json
import pickle
import shutil
import struct

import numpy as np
import pytest
import support
import torch
import writers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file
from support import BACKENDS, all_logits, assert_faithful, oracle_logits, random_gpt2, random_llama

from gpt2_play.engine.checkpoints import safetensors
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import PlayError

IDS = np.random.default_rng(0).integers(0, 60, 50).tolist()


def check(model, path, format_name):
    assert format_name in open_checkpoint(path).format
    assert support.distance(oracle_logits(model, IDS), all_logits(support.load(path, support.TORCH), IDS))[0] < 1e-9
    assert_faithful(oracle_logits(model, IDS), all_logits(support.load(path), IDS))


def beside_tokenizer(folder, content):
    support.write_byte_tokenizer(folder)
    (folder / "weights").write_bytes(content)
    return folder / "weights"


pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.mark.parametrize(("version", "dtype"), [(3, torch.float32), (5, torch.bfloat16), (3, torch.bfloat16)])
def test_llmc(version, dtype, tmp_path):
    model = random_gpt2().to(dtype).float()
    check(model, beside_tokenizer(tmp_path, writers.llmc(model, version, dtype)), f"llm.c {str(dtype)[6:]}")


@pytest.mark.parametrize("is_tied", [True, False])
@pytest.mark.parametrize("version", [0, 1, 2])
def test_llama2c(version, is_tied, tmp_path):
    model = random_llama(tie_word_embeddings=is_tied)
    check(model, beside_tokenizer(tmp_path, writers.llama2c(model, version)), f"llama2.c v{version}")


@pytest.mark.parametrize(("writer", "size"), [("a1gpt", 497_759_232), ("gpt2_plain_cpp", 652_148_736)])
def test_headerless_dumps(writer, size, tmp_path):
    model, _ = support.oracle("gpt2")
    path = tmp_path / "dump"
    assert path.write_bytes(writers.dump(model, writer)) == size
    assert_faithful(oracle_logits(model, IDS), all_logits(support.load(path, support.TORCH), IDS))
    path.unlink()


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("prefix", ["", "_orig_mod."])
def test_nanogpt_with_characters(prefix, bias, tmp_path, cli):
    model = random_gpt2(vocab_size=65, activation_function="gelu")
    for name, weight in model.state_dict().items():
        weight *= bias or not name.endswith(".bias")
    writers.nanogpt(model, path := tmp_path / "out" / "ckpt.pt", prefix, bias)
    (tmp_path / "data" / "letters").mkdir(parents=True)
    (tmp_path / "data" / "letters" / "meta.pkl").write_bytes(
        pickle.dumps({"itos": {n: chr(58 + n) for n in range(65)}})
    )
    check(model, path, "nanoGPT")
    assert cli("info", path.parent, "--json").json["training_step"] == 1234
    refused = cli("generate", "-m", path, "café")
    assert refused.status and "'é'" in refused.err.decode().splitlines()[-1]


def test_padding_rows_are_cut_before_the_softmax(tmp_path):
    model = random_gpt2(vocab_size=50304, activation_function="gelu")
    model.state_dict()["transformer.wte.weight"][50257:] = 0
    writers.nanogpt(model, path := tmp_path / "ckpt.pt")
    token = support.load_model(path).generate("Hello", seed=0, max_tokens=1).samples[0].tokens[0]
    assert token.logprob == pytest.approx(
        support.log_softmax(oracle_logits(model, [15496])[0, :50257])[token.id], abs=2e-4
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sharded_safetensors(dtype, tmp_path):
    model = random_llama()
    for weight in model.state_dict().values():
        weight.copy_(weight.to(dtype))
    folder = support.save(random_llama().to(dtype), tmp_path / "model", max_shard_size="30KB")
    check(model, folder, "safetensors")
    next(folder.glob("model-00002-*")).unlink()
    with pytest.raises(PlayError, match="shard model-00002.* is missing"):
        open_checkpoint(folder)


@pytest.mark.parametrize("is_zip", [True, False])
def test_pytorch_model_bin_with_masks(is_zip, tiny, tmp_path):
    shutil.copytree(tiny, folder := tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    masks = {
        "transformer.h.0.attn.bias": torch.ones(1, 1, 4, 4),
        "transformer.h.0.attn.masked_bias": torch.tensor(-1e4),
    }
    state = (model := random_gpt2()).state_dict() | masks
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
    check(model, folder, "torch pickle")
    del state["transformer.h.1.ln_2.weight"]
    torch.save(state, folder / "pytorch_model.bin")
    with pytest.raises(PlayError, match="has no 1.mlp_norm.weight"):
        open_checkpoint(folder)


@pytest.mark.parametrize(
    "change",
    [
        {"rope_scaling": {"rope_type": "llama3"}},
        {"rope_parameters": {"rope_type": "yarn"}},
        {"hidden_act": "mish"},
        {"model_type": "mamba"},
        {"use_sliding_window": True},
        {"quantization_config": {"bits": 4}},
    ],
)
def test_a_config_key_that_changes_the_arithmetic_is_refused_by_name(change, tmp_path):
    path = support.save(random_llama(), tmp_path) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(PlayError, match=next(iter(change)).replace("parameters", "type")):
        open_checkpoint(tmp_path)


def test_a_torch_pickle_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"model": Trap()}, tmp_path / "ckpt.pt")
    with pytest.raises(PlayError, match="could run code"):
        open_checkpoint(tmp_path / "ckpt.pt")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_one_nan_weight_is_an_error(backend, tmp_path, cli):
    model = random_gpt2()
    model.state_dict()["transformer.h.1.mlp.c_fc.weight"][3, 3] = np.nan
    cli("generate", "-m", support.save(model, tmp_path / "model"), "--backend", backend, "a").assert_refused(
        "1.up.weight", "NaN"
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a model"),
        (b"GGUF" + bytes(99), "version 0 of GGUF"),
        (b"PK\x03\x04" + bytes(99), "damaged"),
        (struct.pack("<i", 20240327), "debug"),
    ],
)
def test_foreign_files(content, cause, tmp_path, cli):
    (tmp_path / "[b]file").write_bytes(content)
    cli("info", tmp_path / "[b]file").assert_refused("[b]file", cause)


def test_a_tokenizer_that_does_not_fit_or_is_missing(tmp_path, cli):
    path = beside_tokenizer(tmp_path, writers.llmc(random_gpt2(vocab_size=300)))
    cli("info", path).assert_refused("257 tokens", "model has 300", "--tokenizer")
    (tmp_path / "vocab.json").unlink()
    cli("info", path).assert_refused("No tokenizer", "--tokenizer")
    (tmp_path / "elsewhere").write_bytes(pickle.dumps({"itos": [chr(40 + n) for n in range(300)]}))
    assert cli("info", path, "--tokenizer", tmp_path / "elsewhere", "--json").json["tokenizer"] == "characters"


@pytest.fixture(scope="module")
def flat_files():
    return [writers.llmc(random_gpt2()), *(writers.llama2c(random_llama(), version) for version in range(3))]


numbers = st.one_of(st.integers(-(2**31), 2**31 - 1), st.integers(-3, 300))


@settings(max_examples=300)
@given(
    st.integers(0, 3), st.lists(st.tuples(st.integers(0, 10), numbers), max_size=3), st.none() | st.integers(0, 2000)
)
def test_a_damaged_header_only_ever_gives_our_own_error(flat_files, tmp_path, which, changes, length):
    content = bytearray(flat_files[which])
    for word, value in changes:
        struct.pack_into("<i", content, 4 * word, value)
    (path := tmp_path / "weights").write_bytes(content[:length])
    try:
        checkpoint = open_checkpoint(path)
        assert all(checkpoint.read(name).shape == tensor.shape for name, tensor in checkpoint.tensors.items())
    except PlayError as error:
        assert str(path) in str(error)
    else:
        assert length is None


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(0, 2500), st.sampled_from(b'019-"{[,xF')), max_size=2), st.sampled_from([0, 1, 999])
)
def test_damaged_safetensors_are_read_as_their_library_reads_them_or_refused(tiny, tmp_path, changes, cut):
    content = bytearray((tiny / "model.safetensors").read_bytes())
    for place, byte in changes:
        content[place] = byte
    (path := tmp_path / "model.safetensors").write_bytes(content[: len(content) - cut])
    try:
        ours = {name: tensor.read() for name, tensor in safetensors.tensors(path).items()}
    except PlayError:
        assert changes or cut
    else:
        np.testing.assert_equal(ours, load_file(path))


@settings(max_examples=150)
@given(st.data(), st.sampled_from([None, -1, 0, 5, 10**12, 1.5, "x", [], {"a": 1}, True]))
def test_a_damaged_config_only_ever_gives_our_own_error(tiny, tmp_path, choices, value):
    shutil.copytree(tiny, folder := tmp_path / "model", dirs_exist_ok=True)
    config = json.loads((tiny / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {choices.draw(st.sampled_from(sorted(config))): value}))
    try:
        assert open_checkpoint(folder).config.width == 36
    except PlayError as error:
        assert str(folder) in str(error)


def stories_in_transformers(path):
    """Read version 1 by hand, so that the oracle shares nothing with our reader."""
    width, hidden, layers, heads, shared, vocabulary, context = np.fromfile(path, np.int32, 7, offset=8).tolist()
    model = random_llama(
        hidden_size=width, intermediate_size=hidden, num_hidden_layers=layers, num_attention_heads=heads,
        num_key_value_heads=shared, vocab_size=vocabulary, max_position_embeddings=context, tie_word_embeddings=True,
    )  # fmt: skip
    kinds = (
        "self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.o_proj mlp.gate_proj mlp.down_proj mlp.up_proj"
    )
    norms, matrices = (
        [f"layers.{n}.{k}" for k in names.split() for n in range(layers)]
        for names in ("input_layernorm post_attention_layernorm", kinds)
    )
    values = torch.tensor(np.fromfile(path, np.float32, offset=256))
    for name in [*norms, "norm", "embed_tokens", *matrices]:
        weight = model.state_dict()[f"model.{name}.weight"]
        read, values = values[: weight.numel()].view_as(weight), values[weight.numel() :]
        if name.endswith(("q_proj", "k_proj")):
            read = torch.cat([rows for head in read.split(width // heads) for rows in (head[0::2], head[1::2])])
        weight.copy_(read)
    return model


def test_stories260k(data):
    model, expected = stories_in_transformers(data / "stories260K" / "checkpoint_v1.bin"), [1]
    for _ in range(200):
        expected.append(int(oracle_logits(model, expected)[-1].argmax()))
    for file in ("checkpoint_legacy.bin", "checkpoint_v1.bin"):
        for options in BACKENDS.values():
            made = support.load_model(data / "stories260K" / file, options).generate("", temperature=0)
            assert support.ids(made) == expected[1:]
            assert made.text.startswith(
                "Once upon a time, there was a little girl named Lily. She loved to play outside in"
            )
