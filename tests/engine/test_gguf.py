"""The odds of GGUF files against llama.cpp's and transformers', and files that are not as they should be."""

import random
import shutil
import struct
import subprocess
import sys

import gguf
import llama_programs
import numpy as np
import pytest
import support
from hub_stand_in import served
from support import PROSE, all_logits, assert_faithful, distance, oracle_logits, random_gpt2, random_llama

from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.checkpoints.gguf import parts
from gpt2_play.engine.checkpoints.inventory import look_up, on_disk
from gpt2_play.engine.errors import NotDownloaded, PlayError, quiet
from gpt2_play.engine.loading.opening import open_model
from gpt2_play.engine.protocol.models import ModelRef

TEXT = PROSE[:150]
SCALED = {"factor": 4.0, "original_max_position_embeddings": 50, "rope_theta": 5000.0}
LLAMA3 = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
GEMMA = {"num_hidden_layers": 7, "head_dim": 16, "query_pre_attn_scalar": 16, "sliding_window": 20}
GEMMA_ROPES = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
}
MODELS = {
    "gpt2": lambda: random_gpt2(n_positions=200),
    "llama": lambda: random_llama(head_dim=16, attention_bias=True, mlp_bias=True),
    "llama3": lambda: random_llama(rope_parameters=LLAMA3, tie_word_embeddings=True),
    "linear": lambda: random_llama(rope_parameters={"rope_type": "linear", "factor": 4.0, "rope_theta": 1e4}),
    "qwen2 yarn": lambda: random_llama("Qwen2", rope_parameters=SCALED | {"rope_type": "yarn"}),
    "qwen3": lambda: random_llama("Qwen3", head_dim=16),
    "neox": lambda: random_llama("GPTNeoX", hidden_size=64),
    "neox in turn": lambda: random_llama("GPTNeoX", hidden_size=64, use_parallel_residual=False),
    "gemma3": lambda: random_gemma(**GEMMA),
    "gemma3 scaled": lambda: random_gemma(**GEMMA, rope_parameters=GEMMA_ROPES),
}


def random_gemma(**changes):
    import transformers

    shape = random_llama().config.to_diff_dict()
    kept = ("vocab_size", "max_position_embeddings", "hidden_size", "intermediate_size", "num_key_value_heads")
    config = transformers.Gemma3TextConfig(**{key: shape[key] for key in kept}, num_attention_heads=4, **changes)
    return support._randomised(transformers.Gemma3ForCausalLM(config))


def ours(path, text=TEXT):
    loaded = support.load(path)
    ids = loaded.model.tokenizer.encode(text)
    return ids, all_logits(loaded, ids)


@pytest.mark.parametrize("name", MODELS)
def test_every_family_has_the_odds_of_transformers_and_of_llama_cpp(name, tmp_path):
    model = MODELS[name]()
    ids, logits = ours(path := llama_programs.write(model, tmp_path / "model.gguf"))
    assert_faithful(oracle_logits(model, ids), logits)
    assert_faithful(llama_programs.next_logits(path, TEXT), logits[-1:])


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Wide enough for blocks of 256."""
    model = random_llama(hidden_size=256, intermediate_size=256, num_hidden_layers=1)
    return llama_programs.write(model, tmp_path_factory.mktemp("wide") / "model.gguf")


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0", "Q4_K_M"])
def test_the_odds_are_those_of_the_dequantised_weights(kind, wide, cli):
    path = llama_programs.quantised(wide, kind)
    logits = ours(path)[1]
    assert_faithful(llama_programs.next_logits(llama_programs.quantised(path, "F32"), TEXT), logits[-1:])
    assert distance(ours(wide)[1], logits)[0] > 5e-5
    assert support.load(path).info.variant == cli("info", path, "--json").json["variant"] == kind


@pytest.mark.parametrize(
    "kind",
    ["F16", "BF16", "Q4_1", "Q5_1", "Q2_K", "Q3_K_M", "Q5_K_M", "Q6_K", "IQ4_XS", "TQ2_0"],
)
def test_other_quantisations_are_undone_to_the_bit_as_llama_cpp_undoes_them(kind, wide):
    path = llama_programs.quantised(wide, kind)
    own, theirs = open_checkpoint(path), open_checkpoint(llama_programs.quantised(path, "F32"))
    assert own.variant == kind and all(np.array_equal(own.read(name), theirs.read(name)) for name in theirs.tensors)


def test_real_weights_in_a_quantised_file(tmp_path):
    model, tokenizer = support.oracle("smollm2-instruct")
    whole = llama_programs.write(model, tmp_path / "model.gguf", llama_programs.byte_pairs(tokenizer, 49152, "smollm"))
    path = llama_programs.quantised(whole, "Q4_0")
    whole.unlink()
    loaded = support.load(path, support.TORCH)
    ids = loaded.model.tokenizer.encode(TEXT)
    assert (
        ids == llama_programs.ids(path, TEXT)
        and loaded.info.vocabulary == support.engine("smollm2-instruct").info.vocabulary
    )
    assert_faithful(
        llama_programs.next_logits(exact := llama_programs.quantised(path, "F32"), TEXT), all_logits(loaded, ids)[-1:]
    )
    exact.unlink()


@pytest.fixture
def small(tmp_path):
    return llama_programs.write(random_llama(), tmp_path / "small.gguf")


def split(path, stem):
    llama_programs.run("llama-gguf-split", "--split-max-tensors", 8, path, stem)
    return sorted(stem.parent.glob(f"{stem.name}-0*"))


def test_a_split_file_opens_by_any_part(small, tmp_path, cli):
    files = split(small, tmp_path / "part")
    assert len(files) == 3 and all(np.array_equal(ours(file)[1], ours(small)[1]) for file in files[::2])
    shutil.copy(files[1], files[2])
    cli("info", files[0]).assert_refused("do not belong together")
    files[1].unlink()
    cli("info", files[0]).assert_refused(files[1].name, "missing")
    cli("info", files[0].rename(tmp_path / "one.gguf")).assert_refused("one of 3 parts")


@pytest.mark.parametrize(
    ("changes", "causes"),
    [
        ({"keys": {"general.architecture": "phi3"}}, ["phi3", "qwen3", "llama-server"]),
        ({"keys": {"general.type": "adapter"}}, ["adapter", "llama-export-lora"]),
        ({"keys": {"{}.expert_count": 8}}, ["llama.expert_count"]),
        ({"keys": {"{}.attention.sliding_window": 8}}, ["llama.attention.sliding_window"]),
        ({"keys": {"{}.attention.causal": False}}, ["llama.attention.causal"]),
        ({"keys": {"{}.pooling_type": 1}}, ["llama.pooling_type"]),
        ({"keys": {"{}.rope.dimension_count": 4}}, ["llama.rope.dimension_count"]),
        ({"keys": {"{}.rope.scaling.type": "longrope"}}, ["longrope"]),
        ({"keys": {"{}.rope.scaling.attn_factor": 1.2}}, ["attn_factor"]),
        ({"keys": {"{}.attention.head_count_kv": [2, 1]}}, ["head_count_kv"]),
        ({"keys": {"{}.block_count": "two"}}, ["block_count"]),
        ({"keys": {"{}.block_count": 2**31}}, ["layers"]),
        ({"keys": {"{}.rope.freq_base": "high"}}, ["its metadata", "rope_theta"]),
        ({"keys": {"{}.context_length": None}}, ["no key llama.context_length"]),
        ({"keys": {"tokenizer.ggml.pre": "tekken"}}, ["tekken", "--tokenizer"]),
        ({"keys": {"tokenizer.ggml.pre": None}}, ["tokenizer.ggml.pre", "missing", "--tokenizer"]),
        ({"keys": {"tokenizer.ggml.model": "t5"}}, ["t5", "--tokenizer"]),
        ({"keys": {"tokenizer.ggml.merges": None}}, ["no tokenizer.ggml.merges"]),
        ({"tensors": {"blk.0.attn_sinks.weight": np.ones(4)}}, ["blk.0.attn_sinks.weight"]),
        ({"tensors": {"blk.1.attn_q.weight": np.ones((7, 48))}}, ["shape"]),
        ({"tensors": {"rope_freqs.weight": np.ones(5)}}, ["rope_freqs.weight"]),
        ({"tensors": {"output_norm.weight": None}}, ["no final_norm.weight"]),
        ({"endianess": gguf.GGUFEndian.BIG}, ["big-endian"]),
    ],
)
def test_what_cannot_be_honoured_is_named(changes, causes, tmp_path, cli):
    cli("info", llama_programs.write(random_llama(), tmp_path / "a.gguf", **changes)).assert_refused("a.gguf", *causes)


def test_a_given_tokenizer_takes_the_place_of_one_that_is_refused(tiny, tmp_path, cli):
    path = llama_programs.write(random_llama(), tmp_path / "a.gguf", keys={"tokenizer.ggml.pre": "tekken"})
    assert cli("generate", "a", "-m", path, "--tokenizer", tiny, "-n", 2).status == 0


def test_any_cut_or_damage_gives_a_message(small):
    content, chance = small.read_bytes(), random.Random(0)
    header_size = gguf.GGUFReader(small).data_offset
    for size in (4, 20, *chance.sample(range(header_size), 20), len(content) - 40):
        small.write_bytes(content[:size])
        with pytest.raises(PlayError, match="cut off"):
            open_checkpoint(small)
    refused = 0
    for _ in range(600):
        at, change = chance.randrange(header_size), chance.choice([b"\xff" * 8, b"\0", chance.randbytes(1), b"\x09"])
        small.write_bytes(content[:at] + change + content[at + len(change) :])
        try:
            checkpoint, tokenizer = open_model(ModelRef(str(small)), quiet)
            checkpoint.read("0.qkv.weight"), tokenizer.encode("a")
        except PlayError:
            refused += 1
    assert 200 < refused < 600


def test_a_header_that_claims_much_is_refused_before_anything_is_read(tmp_path, cli):
    start = b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k"
    claims = (struct.pack("<IQ", 8, 2**60), struct.pack("<IIQ", 9, 8, 2**60), struct.pack("<IIQ", 9, 9, 1) * 9000)
    for content in (*(start + claim for claim in claims), b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0)):
        (tmp_path / "a.gguf").write_bytes(content)
        cli("info", tmp_path / "a.gguf").assert_refused("damaged")


def test_a_file_that_is_cut_while_it_is_open_gives_a_message(small):
    checkpoint = open_checkpoint(small)
    small.write_bytes(b"")
    with pytest.raises(PlayError, match="changed while it was being read"):
        checkpoint.read("1.down.weight")


@pytest.mark.parametrize(
    ("wanted", "chosen"),
    [
        ("q4_k_m", "m-Q4_K_M.gguf"),
        ("F16", "m.f16.gguf"),
        ("BF16", "BF16/m-BF16-00001-of-00002.gguf"),
        ("Q4_0", "m-Q4_0.gguf"),
        ("Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        ("Q5_0", "m-Q5_0-imat.gguf"),
        ("m-BF16-00002-of-00002.gguf", "BF16/m-BF16-00001-of-00002.gguf"),
        ("Q4_K", "no GGUF file for Q4_K; name one of BF16, Q4_0, Q4_0_4_4, Q4_K_M"),
        ("Q8_0", "several GGUF files for Q8_0; name one of m-Q8_0.gguf, other-Q8_0.gguf"),
        ("Q6_K", "lacks m-Q6_K-00002-of-00002.gguf"),
    ],
)
def test_which_file_a_quantisation_means(wanted, chosen):
    stems = "m-Q4_K_M m.f16 mmproj-m-f16 m-Q4_0 m-Q4_0_4_4 m-UD-Q4_K_XL m-Q5_0-imat m-Q8_0 other-Q8_0"
    stems += " BF16/m-BF16-00001-of-00002 BF16/m-BF16-00002-of-00002 m-Q6_K-00001-of-00002"
    files = [f"{stem}.gguf" for stem in stems.split()]
    if " " not in chosen:
        assert parts.choose("us/m", wanted, files)[0] == chosen
    else:
        with pytest.raises(PlayError, match=chosen):
            parts.choose("us/m", wanted, files)


def test_gguf_on_the_hub(small, tmp_path, monkeypatch, cli):
    (folder := tmp_path / "repository" / "F32").mkdir(parents=True)
    size = sum(file.stat().st_size for file in split(small, folder / "m-F32"))
    llama_programs.write(random_gpt2(), folder.parent / "m-Q4_0.gguf")
    with served(tmp_path, monkeypatch) as stand_in:
        commit = stand_in.commit("us/m", folder.parent)
        cli("info", "us/m").assert_refused("F32, Q4_0", "us/m:F32")
        stand_in.described = {"gguf": {"architecture": "phi3", "total": 1000}}
        cli("info", "us/m:F32").assert_refused("phi3")
        stand_in.described["gguf"]["architecture"] = "llama"
        assert look_up("us/m:f32") == (size, 1000) and stand_in.fetched == []
        with pytest.raises(NotDownloaded):
            hub.locate("us/m:F32", quiet, may_download=False)
        assert np.array_equal(ours("us/m:F32")[1], ours(small)[1]) and len(stand_in.fetched) == 3
        assert cli("info", f"us/m:m-Q4_0.gguf@{commit}", "--json").json["format"] == "GGUF gpt2"
        requests = stand_in.requests
        assert [each.name for each in on_disk()] == ["us/m:F32", "us/m:Q4_0"] and on_disk()[0].size == size
        assert look_up("us/m:F32").parameters == on_disk()[0].parameters
        assert hub.lasting_name("us/m:F32") == f"us/m:F32@{commit}"
        packed = cli("compress", "-m", "us/m:F32", stdin=TEXT.encode()).out
        assert cli("decompress", stdin=packed).out == TEXT.encode() and stand_in.requests == requests
        for name in ("us/m:../x.gguf", "us/m:/x.gguf", "gpt2:Q4_0", "us/m:"):
            cli("info", name).assert_refused("not the name of a model")


def test_listing_models_imports_nothing_heavy():
    program = "import sys, gpt2_play.engine.checkpoints.inventory; print({'torch', 'numba', 'gguf'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
