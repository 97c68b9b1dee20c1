"""What training leaves behind: a Trainer's folder, revisions on the hub, and SentencePiece's own file."""

import io
import json
import random
import shutil

import pytest
import sentencepiece
import support
import torch
import transformers
from hub_stand_in import served
from support import PROSE, all_logits, assert_faithful, oracle_logits, random_gpt2, random_llama

from gpt2_play.engine.errors import quiet
from gpt2_play.engine.loading.opening import open_model
from gpt2_play.engine.protocol.models import ModelRef, telling_labels

IDS = list(range(3, 250, 7))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A real Trainer's folder with checkpoints 4, 8 and 12, and the model at its end."""
    run, model = tmp_path_factory.mktemp("run"), random_gpt2()
    arguments = transformers.TrainingArguments(
        run, max_steps=12, save_steps=4, learning_rate=0.01, use_cpu=True, report_to=[], disable_tqdm=True
    )
    rows = [{"input_ids": torch.tensor(IDS), "labels": torch.tensor(IDS)}] * 8
    transformers.Trainer(model, arguments, train_dataset=rows).train()
    support.write_byte_tokenizer(run)
    return run, model.eval()


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "run")


def step(cli, path):
    return cli("info", path, "--json").json["training_step"]


def test_a_run_opens_as_its_latest_checkpoint_with_the_runs_tokenizer(trained, run, cli):
    loaded = support.load(run)
    assert_faithful(oracle_logits(trained[1], IDS), all_logits(loaded, IDS))
    assert loaded.info.variant == "step 12" and step(cli, run / "checkpoint-4") == 4
    assert step(cli, shutil.copytree(run / "checkpoint-8", run / "kept")) == 8
    shutil.copy(run / "checkpoint-4" / "config.json", run)
    assert step(cli, run) == 12
    shutil.copy(run / "checkpoint-4" / "model.safetensors", run)
    assert step(cli, run) is None  # the model that the run ended with


def test_a_checkpoint_counts_only_once_it_is_complete(run, cli):
    loaded = support.load(run)
    assert not loaded.is_stale()
    newest = shutil.copytree(run / "checkpoint-4", run / "checkpoint-100")
    state = (newest / "trainer_state.json").rename(run / "state")
    assert loaded.is_stale()
    loaded = support.load(run)
    assert loaded.info.variant == "step 12" and "checkpoint-100 is not complete" in loaded.info.notes[0]
    state.rename(newest / "trainer_state.json")
    assert loaded.is_stale() and step(cli, run) == 100
    (newest / "model.safetensors").write_bytes((newest / "model.safetensors").read_bytes()[:-9])
    loaded = support.load(run)
    assert loaded.info.variant == "step 12" and "cut off" in loaded.info.notes[0] and not loaded.is_stale()
    shutil.copy(run / "checkpoint-4" / "model.safetensors", newest)
    assert loaded.is_stale()


def test_checkpoints_without_state_and_a_run_with_none_that_opens(run, cli):
    for state in run.glob("*/trainer_state.json"):
        state.unlink()
    assert step(cli, run) == 12
    for weights in run.glob("*/model.safetensors"):
        weights.unlink()
    cli("info", run).assert_refused("checkpoint-12", "model.safetensors")


def test_info_says_which_flags_do_nothing(tiny, cli):
    assert cli("info", tiny).err == b"" and b"--threads does nothing" in cli("info", tiny, "--threads", 1).err


def test_revisions_are_different_models(trained, run, tmp_path, monkeypatch):
    with served(tmp_path, monkeypatch) as hub:
        for number, branch in ((12, "main"), (4, "step4")):
            support.write_byte_tokenizer(folder := run / f"checkpoint-{number}")
            hub.commit("us/pythia", folder, branch)
        last, early = (all_logits(support.load(name), IDS) for name in ("us/pythia", "us/pythia@step4"))
    assert_faithful(oracle_logits(trained[1], IDS), last)
    assert_faithful(all_logits(support.load(run / "checkpoint-4"), IDS), early)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["gpt2", "gpt2-medium", "gpt2"], ["gpt2", "gpt2-medium", "gpt2"]),
        (["EleutherAI/pythia-160m@step1", "EleutherAI/pythia-160m@step10"], ["…@step1", "…@step10"]),
        (["EleutherAI/pythia-160m@step1", "EleutherAI/pythia-160m"], ["…@step1", "…-160m"]),
        (["/m/SmolLM2-135M-Q4_0.gguf", "/m/SmolLM2-135M-Q8_0.gguf"], ["…-Q4_0.gguf", "…-Q8_0.gguf"]),
        (["/x/a/out/ckpt.pt", "/x/b/out/ckpt.pt", "gpt2"], ["a/out/ckpt.pt", "b/out/ckpt.pt", "gpt2"]),
        (["EleutherAI/pythia-160m"] * 2, ["EleutherAI/pythia-160m"] * 2),
    ],
)
def test_labels_side_by_side_tell_models_apart_at_their_start(names, labels):
    assert telling_labels([ModelRef(name) for name in names]) == labels


LIKE_LLAMA = {"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}
LIKE_LLAMA |= {"remove_extra_whitespaces": False, "split_digits": True}
WORDS = [
    *PROSE.split()[:60],
    " ",
    "  ",
    "\n",
    "\t",
    "é",
    "e\u0301",
    "ﬁ",
    "你",
    "😀",
    "12",
    "<s>",
    "</s>",
    "<sep>",
    "<go>",
]


def sentence_piece_folder(folder, trainer, config):
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE.splitlines()),
        model_writer=written,
        vocab_size=400 if trainer.get("byte_fallback") else 120,
        minloglevel=2,
        num_threads=1,
        **trainer,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    random_llama(vocab_size=len(processor), bos_token_id=1, eos_token_id=2).save_pretrained(folder)
    (folder / "tokenizer.model").write_bytes(written.getvalue())
    if config is not None:
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return processor


def some_texts(words=WORDS):
    chance = random.Random(0)
    for _ in range(150):
        yield "".join(chance.choice(["", " ", " "]) + word for word in chance.choices(words, k=chance.randint(1, 7)))


@pytest.mark.parametrize(
    ("trainer", "config"),
    [
        (LIKE_LLAMA, None),
        (LIKE_LLAMA, {"tokenizer_class": "LlamaTokenizer"}),
        (LIKE_LLAMA, {"tokenizer_class": "LlamaTokenizer", "legacy": True, "add_bos_token": True}),
        (LIKE_LLAMA, {"legacy": False, "add_bos_token": True}),
        (LIKE_LLAMA | {"add_dummy_prefix": False}, None),
        (LIKE_LLAMA | {"user_defined_symbols": ["<sep>"], "control_symbols": ["<go>"]}, None),
        (
            LIKE_LLAMA | {"user_defined_symbols": ["<sep>"], "control_symbols": ["<go>"]},
            {"tokenizer_class": "LlamaTokenizer", "additional_special_tokens": ["ed"]},
        ),
        ({"model_type": "bpe", "byte_fallback": True}, {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False}),
        (
            LIKE_LLAMA | {"add_dummy_prefix": False, "bos_piece": "<bos>", "eos_piece": "<eos>"},
            {"tokenizer_class": "GemmaTokenizer", "add_bos_token": True, "pad_token": None, "mask_token": None},
        ),
        ({"model_type": "bpe"}, None),
        ({"model_type": "unigram", "user_defined_symbols": ["<sep>"]}, None),
        ({"model_type": "unigram", "byte_fallback": True}, {}),
    ],
)
def test_sentence_piece_gives_the_ids_of_transformers(trainer, config, tmp_path):
    sentence_piece_folder(tmp_path, trainer, config)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    ours = open_model(ModelRef(str(tmp_path)), quiet)[1]
    for text in some_texts():
        assert [ours.start] * ours.adds_start + ours.encode(text, specials=True) == theirs(text).input_ids, text
    assert ours.stops == {2}


def test_llamas_class_does_not_turn_a_unigram_model_into_pairs(tmp_path):
    processor = sentence_piece_folder(tmp_path, {"model_type": "unigram"}, {"tokenizer_class": "LlamaTokenizer"})
    ours = open_model(ModelRef(str(tmp_path)), quiet)[1]
    for text in some_texts(PROSE.split()):
        assert ours.encode(text) == processor.encode(text)


def test_sentence_piece_above_given_on_the_hub_and_cut_off(tmp_path, cli, monkeypatch):
    processor = sentence_piece_folder(folder := tmp_path / "run" / "checkpoint-1", LIKE_LLAMA, None)
    expected = processor.encode("The door")
    with served(tmp_path, monkeypatch) as hub:
        hub.commit("us/old", folder)
        assert cli("tokenize", "-m", "us/old", "The door", "--json").json["ids"] == expected
    path = (folder / "tokenizer.model").rename(folder.parent / "tokenizer.model")
    for flags in ([], ["--tokenizer", path], ["--tokenizer", path.parent]):
        assert cli("tokenize", "-m", folder.parent, *flags, "The door", "--json").json["ids"] == expected
        packed = cli("compress", "-m", folder, *flags, stdin=PROSE.encode()).out
        assert cli("decompress", "-m", folder, *flags, stdin=packed).out == PROSE.encode()
    for size in (0, 1000, 1001):
        path.write_bytes(processor.serialized_model_proto()[:size])
        cli("info", folder).assert_refused("tokenizer.model", "cut off")
