"""The tokenizers that GGUF files hold, against llama.cpp's ids."""

import io
import random

import llama_programs
import pytest
import sentencepiece
import tokenizers
import transformers
from support import PROSE, random_llama

from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.errors import quiet
from gpt2_play.engine.generation.chat import encode_chat
from gpt2_play.engine.loading.opening import open_model
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.tokenizing import gpt2
from gpt2_play.engine.tokenizing.gguf import SPLITTINGS

ODD = [
    "  ",
    "     ",
    "\n",
    "\n\n",
    "\r\n",
    "\t",
    " é",
    "e\u0301",
    "你好",
    "😀",
    "▁",
    "'s",
    "'LL",
    "1234567",
    " 42",
    "½",
    "!?\n",
]
MARKED = ["<s>", "</s>", "<|endoftext|>", "<|im_end|>", "<think>", "[PAD7]"]
MIXED = "".join(random.Random(0).choices([*(f" {word}" for word in PROSE.split()[:40]), *ODD, *MARKED], k=3000))


def opened(path):
    return open_model(ModelRef(str(path)), quiet)[1]


def written(tmp_path, tokenizer, **keys):
    model = random_llama(vocab_size=len(tokenizer["tokens"]), hidden_size=8, num_hidden_layers=1)
    return llama_programs.write(model, tmp_path / "model.gguf", tokenizer, keys)


def assert_as_llama_cpp(path, *texts):
    tokenizer = opened(path)
    for text in texts:
        for specials in (True, False):
            ours = [tokenizer.start] * tokenizer.adds_start + tokenizer.encode(text, specials)
            assert tokenizer.spell(ours) == tokenizer.spell(theirs := llama_programs.ids(path, text, specials))
            assert ours == theirs
    return tokenizer


@pytest.fixture(scope="module")
def pairs():
    """Its merges cross the borders of words, so that any other splitting gives other ids."""
    trained = tokenizers.Tokenizer(tokenizers.models.BPE())
    trained.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=900, initial_alphabet=alphabet, show_progress=False)
    trained.train_from_iterator([MIXED.replace("<", "")[at : at + 40] for at in range(0, len(MIXED), 40)], trainer)
    wrapped = transformers.TokenizersBackend(tokenizer_object=trained, bos_token="<s>", eos_token="<|im_end|>")
    wrapped.add_tokens(["<think>", tokenizers.AddedToken("<|endoftext|>", special=True)])
    keys = llama_programs.byte_pairs(wrapped, len(wrapped) + 600, None)
    return keys | {"merges": keys["merges"][:-200]}  # which leaves words that no merge makes


@pytest.mark.parametrize("pre", SPLITTINGS)
def test_each_way_to_split(pre, pairs, tmp_path):
    tokenizer = assert_as_llama_cpp(written(tmp_path, pairs | {"pre": pre}), MIXED)
    assert b"".join(tokenizer.spell(tokenizer.encode(MIXED, True))) == MIXED.encode()
    assert len(tokenizer.pieces) == len(pairs["tokens"]) - 600


@pytest.fixture(scope="module")
def scored():
    saved = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(PROSE.splitlines()),
        model_writer=saved,
        model_type="bpe",
        vocab_size=600,
        byte_fallback=True,
        minloglevel=2,
        num_threads=1,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=saved.getvalue())
    return {
        "model": "llama",
        "tokens": [*map(processor.id_to_piece, range(600)), "<think>", "\n\n", "  ", "<end_of_turn>"],
        "scores": [*map(processor.get_score, range(600)), *[-1000.0] * 4],
        "token_type": [2, 3, 3, *[6] * 256, *[1] * 341, 4, 4, 4, 1],
    }


@pytest.mark.parametrize("keys", [{}, {"add_space_prefix": False}, {"add_bos_token": False}])
def test_sentence_piece(keys, scored, tmp_path):
    tokenizer = assert_as_llama_cpp(written(tmp_path, scored | keys), MIXED, "The door", " a<end_of_turn>b")
    assert tokenizer.stops == {2, 603} and b"".join(tokenizer.spell(tokenizer.encode("The é\n"))) == "The é\n".encode()


def test_gpt2s_own_is_known_even_in_an_old_file(tmp_path):
    stock = transformers.AutoTokenizer.from_pretrained(hub.locate("gpt2", quiet))
    keys = llama_programs.byte_pairs(stock, 50257, "gpt-2")
    assert isinstance(assert_as_llama_cpp(written(tmp_path, keys), MIXED), gpt2.Gpt2Tokenizer)
    assert opened(written(tmp_path, keys | {"pre": None})).encode(MIXED, True) == stock(MIXED).input_ids


def test_the_template_and_the_stop_tokens(tmp_path):
    theirs = transformers.AutoTokenizer.from_pretrained(hub.locate("smollm2-instruct", quiet))
    theirs.chat_template = "{{ bos_token }}" + theirs.chat_template
    keys = {"tokenizer.chat_template": theirs.chat_template, "tokenizer.ggml.eot_token_id": 7}
    tokenizer = opened(written(tmp_path, llama_programs.byte_pairs(theirs, 49152, "smollm"), **keys))
    expected = theirs.apply_chat_template([{"role": "user", "content": "Count to 12."}], add_generation_prompt=True)
    assert list(encode_chat(tokenizer, [("user", tokenizer.encode("Count to 12."))])) == expected["input_ids"]
    assert tokenizer.stops == {*theirs.convert_tokens_to_ids(["<|endoftext|>", "<|im_end|>"]), 7}
