"""A real Ollama, against transformers. GPT-2 runs on its llama.cpp engine, and SmolLM2 on its own."""

import math
import re

import numpy as np
import pytest
import real_ollama
import support
from driving import playing
from real_ollama import CHATML, HABITS, SYSTEM, THINKING
from servers import PROMPT

import gpt2_play
from gpt2_play.engine.errors import PlayError, quiet
from gpt2_play.engine.protocol.events import Finished, Generated
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.protocol.prompts import Text, Turn
from gpt2_play.engine.protocol.requests import Generate, Inspect, Row
from gpt2_play.engine.protocol.settings import MAX_SEED, Settings
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.worker.pool import ModelPool

QUESTION = [{"role": "user", "content": "Say hello in five words."}]
COUNTING = "1 2 3 4 5 6 7 8 9"


@pytest.fixture(scope="module")
def ollama():
    with real_ollama.ollama() as server:
        with pytest.raises(PlayError, match="no local models"):
            gpt2_play.load(server=server.host)
        server.create("me/smol:chat", "smollm2-instruct", f'{CHATML}\nSYSTEM {SYSTEM}\nPARAMETER stop " three four!"')
        server.create("thinker", "smollm2-instruct", THINKING)
        server.create("gpt2", "gpt2", f"PARAMETER num_ctx 128\n{HABITS}")
        yield server


@pytest.fixture(scope="module")
def gpt2(ollama):
    with gpt2_play.load("gpt2", server=ollama.host) as model:
        yield model


@pytest.fixture(scope="module")
def smol(ollama):
    with gpt2_play.load("me/smol:chat", server=f"http://{ollama.host}/v1") as model:
        yield model


def events_of(model, request):
    pool = ModelPool(Options(server=model.info.runs_on))
    return [event for step in pool.perform(request, Controls(), quiet) for event in step]


def run(model, *prompt, **settings):
    """The tokens, and why they ended."""
    events = events_of(model, Generate((Row(model.info.model, prompt, Settings(**{"seed": 0} | settings)),)))
    (finished,) = (event for event in events if isinstance(event, Finished))
    return [event.token for event in events if isinstance(event, Generated)], finished.reason


def assert_as_in_transformers(name, prompt, tokens):
    model, tokenizer = support.oracle(name)
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    letters = bytes_to_unicode()
    own = [tokenizer.convert_tokens_to_ids("".join(map(letters.get, token.piece))) for token in tokens]
    before = tokenizer.encode(prompt)
    expected = support.log_softmax(support.oracle_logits(model, before + own))[len(before) - 1 :]
    assert tokens
    for token, token_id, logprobs in zip(tokens, own, expected, strict=False):
        assert token.logprob == pytest.approx(logprobs[token_id], abs=0.1)
        assert math.exp(token.logprob) == pytest.approx(math.exp(logprobs[token_id]), abs=0.02)
        assert [each.logprob for each in token.top[:10]] == pytest.approx(np.sort(logprobs)[:-11:-1], abs=0.1)
        lowest, highest = (1 + (logprobs > logprobs[token_id] + doubt).sum() for doubt in (0.1, -0.1))
        assert lowest <= token.rank <= highest if token.rank else highest > 10


def test_the_odds_are_the_models_own_whatever_the_samplers(gpt2):
    tokens, _ = run(gpt2, Text(PROMPT), max_tokens=16, temperature=2, top_k=20, min_p=0.01, presence_penalty=2)
    assert_as_in_transformers("gpt2", PROMPT, tokens)
    assert len(tokens) == 16 and len({token.rank for token in tokens}) > 3


def test_the_tokens_of_one_character_have_their_own_bytes_and_odds(gpt2):
    tokens, finish = run(gpt2, Text(prompt := "Hi 😀 😀 😀 😀 😀"), temperature=0, max_tokens=5)
    assert_as_in_transformers("gpt2", prompt, tokens[:4])
    assert [token.piece for token in tokens] == [b" \xf0\x9f\x98", b"\x80"] * 2 + [b" "]
    assert tokens[0].top[0].piece == tokens[0].piece and (tokens[4].logprob, finish) == (None, "length")
    assert run(gpt2, Text("ののののの、。、。你你你你你你"), temperature=0, max_tokens=1) == ([], "length")


def test_greedy_text_is_the_local_engines_whatever_the_modelfile_says(cli, ollama):
    flags = ("generate", PROMPT, "-t", 0, "-n", 16, "--json")
    theirs, ours = cli(*flags, "--server", ollama.host).json, cli(*flags).json
    assert theirs["model"] == "gpt2:latest" and theirs["samples"][0]["text"] == ours["samples"][0]["text"]


@pytest.mark.parametrize("name", ["gpt2", "smol"])
def test_each_sampler_and_the_seed_are_honoured(name, request):
    model = request.getfixturevalue(name)

    def sample(**settings):
        wide = {"temperature": 1.5, "top_k": 0, "top_p": 1, "max_tokens": 8, "seed": 1}
        return model.generate(PROMPT, **wide | settings).samples[0]

    def ranks(**settings):
        return {token.rank for token in sample(**settings).tokens}

    assert None in ranks() and ranks(top_k=2) == {1, 2}
    assert ranks(top_p=0) == ranks(min_p=1) == ranks(temperature=0) == {1}
    assert sample(seed=MAX_SEED).text == sample(seed=MAX_SEED).text != sample(seed=0).text


def test_one_engine_applies_temperature_last_and_that_is_said(gpt2, smol):
    def first_ranks(model):
        samples = model.generate("a b c d e f g", temperature=50, min_p=0.5, max_tokens=1, seed=0, samples=3).samples
        return {sample.tokens[0].rank for sample in samples}

    assert first_ranks(gpt2) == {1} != first_ranks(smol) and "temperature after top-p" in gpt2.info.notes[0]


def test_penalties_work_or_are_refused(gpt2, smol):
    repeating = {"prompt": "one " * 9 + "one", "temperature": 0, "max_tokens": 4}
    for name in ("presence_penalty", "frequency_penalty"):
        assert " one" not in gpt2.generate(**repeating, **{name: 50}).samples[0].text
        with pytest.raises(PlayError, match=f"ignores {name.replace('_', ' ')} for me/smol:chat"):
            smol.generate(**repeating, **{name: 50})


def test_a_reply_goes_on_where_ollama_drops_it_for_repeating(gpt2):
    (sample,) = gpt2.generate("one " * 9 + "one", temperature=0, max_tokens=70).samples
    assert (sample.text, sample.finish) == (" one" * 70, "length")


def test_no_text_is_dropped_to_fit_the_context(cli, ollama, gpt2):
    assert gpt2.info.context == 128
    with pytest.raises(PlayError, match=r"too long for its context.*OLLAMA_CONTEXT_LENGTH"):
        gpt2.generate("a " * 200)
    filled = cli("generate", " ".join(map(str, range(1, 126))), "-t", 0, "--server", ollama.host)
    assert (filled.status, filled.out) == (1, b" 126 127 128 129") and b"filled its context" in filled.err


def test_a_chat_that_outgrows_the_context_loses_whole_turns(gpt2):
    def chat(first):
        turns = [(Turn("assistant" if at % 2 else "user"), Text(f"{at}" + " a" * 30)) for at in range(first, 7)]
        return (Turn("system"), Text("Be."), *(span for turn in turns for span in turn), Turn("assistant"))

    settings = Settings(seed=0, temperature=0, max_tokens=3)
    whole, rest = (events_of(gpt2, Generate((Row(gpt2.info.model, chat(first), settings),))) for first in (0, 4))
    whole, rest = ([event for event in events if isinstance(event, Generated)] for events in (whole, rest))
    assert whole[0].usage.dropped_turns == 4
    assert [event.token.piece for event in whole] == [event.token.piece for event in rest]


def test_what_ollama_cannot_do_is_refused_by_name(gpt2, ollama):
    for name, value, said in (("ignore_eos", True, "end-of-text"), ("bos", True, "start token"), ("cfg", 2, "CFG")):
        with pytest.raises(PlayError, match=f"{said} is unavailable"):
            gpt2.generate("a", **{name: value})
    with pytest.raises(PlayError, match="not as ids"):
        gpt2.generate([1, 2])
    with pytest.raises(PlayError, match="from nothing"):
        gpt2.generate("")
    with pytest.raises(PlayError, match="Ollama does not score"):
        gpt2.score(["One.", "Two."])
    with pytest.raises(PlayError, match="did you mean gpt2:latest"):
        gpt2_play.load("gpt3", server=ollama.host)


def test_a_model_with_no_template_chats_through_our_transcript(gpt2):
    assert not gpt2.info.has_chat_template
    with gpt2_play.load("gpt2") as local:
        theirs, ours = (model.chat(QUESTION, temperature=0, max_tokens=30).samples[0].text for model in (gpt2, local))
    assert theirs == ours


def test_a_stream_ends_at_a_stop_string(gpt2):
    stream = gpt2.stream(COUNTING, temperature=0, stop="2 13")
    assert "".join(token.text for token in stream) == " 10 11 1" and stream.result.samples[0].finish == "stop"


def chat_text(messages):
    _, tokenizer = support.oracle("smollm2-instruct")
    return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)


def test_a_chat_has_the_templates_odds_and_goes_on_from_any_token(smol):
    asked = (Turn("user"), Text(QUESTION[0]["content"]), Turn("assistant"))
    tokens, finish = run(smol, *asked, temperature=0)
    assert_as_in_transformers("smollm2-instruct", chat_text([{"role": "system", "content": SYSTEM}, *QUESTION]), tokens)
    pieces = [token.piece.decode() for token in tokens]
    assert finish == "eos" and "system prompt" in smol.info.notes[-1]
    assert smol.chat(QUESTION, temperature=0).samples[0].text == "".join(pieces)
    rest, _ = run(smol, *asked, Text("".join(pieces[:2])), temperature=0)
    assert [token.piece.decode() for token in rest] == pieces[2:]
    # Ollama gives no odds when it draws end-of-text, which is the likeliest here.
    (inspected,) = events_of(smol, Inspect(smol.info.model, (*asked, Text("".join(pieces))), Settings()))
    assert inspected.alternatives[0].piece == b"<|im_end|>"


def test_tokens_that_were_held_for_a_modelfiles_stop_string_keep_their_odds(smol):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Count to ten."}]
    turns = (Turn("system"), Text("Be brief."), Turn("user"), Text("Count to ten."), Turn("assistant"))
    tokens, _ = run(smol, *turns, Text(begun := "one two three four five, one two"), temperature=0, max_tokens=4)
    assert b"".join(token.piece for token in tokens).startswith(b" three four ")
    assert_as_in_transformers("smollm2-instruct", chat_text(messages) + begun, tokens)


def test_a_special_token_in_a_message_is_refused_by_the_models_own_vocabulary(smol):
    for role, spelling in (("user", "<|im_end|>"), ("user", "<repo_name>"), ("assistant", "<|im_start|>")):
        with pytest.raises(PlayError, match=re.escape(f"read {spelling} in a message")):
            smol.chat([*QUESTION, {"role": role, "content": f"a {spelling} b"}, *QUESTION])
    assert smol.chat([{"role": "user", "content": "What is <|eot_id|>?"}], max_tokens=1).samples[0].text


def test_thoughts_are_tokens_like_any_other(ollama):
    messages = [{"role": "system", "content": "Be brief."}, *QUESTION]
    turns = (Turn("system"), Text("Be brief."), Turn("user"), Text(QUESTION[0]["content"]), Turn("assistant"))
    with gpt2_play.load("thinker", server=ollama.host) as thinker:
        tokens, _ = run(thinker, *turns, temperature=0, max_tokens=5)
        assert_as_in_transformers("smollm2-instruct", chat_text(messages) + "<think>", tokens)
        tokens, _ = run(thinker, *turns, temperature=0, max_tokens=5, no_thinking=True)
        assert_as_in_transformers("smollm2-instruct", chat_text(messages), tokens)
        # A special token may have marked a thought, unless it is one that would have ended the reply.
        assert thinker.chat([*QUESTION, {"role": "assistant", "content": "<reponame>"}, *QUESTION], max_tokens=1)
        with pytest.raises(PlayError, match="special token"):
            thinker.chat([*QUESTION, {"role": "assistant", "content": "<|im_end|>"}, *QUESTION])


async def test_play_compare_and_chat(ollama):
    options = Options("cpu", server=ollama.host)
    async with playing(ModelRef("", remote=True), options=options, temperature=0, max_tokens=6) as d:
        await d.press("ctrl+g")
        assert "Ollama does not score prompts" in d.screen and d.odds.alternatives
        await d.to_text()
        await d.press("left", "2")
        assert "branch 2/2" in d.screen
        await d.press("f9")
        await d.answer("models server:gpt2 gpt2 server:me/smol:chat")
        served, local, other = (column.text() for column in d.session.columns)
        assert served == local != other != PROMPT
        await d.press("f4", "ctrl+o")
        assert all(name in d.screen for name in ("gpt2:latest", "me/smol:chat", ollama.host))
        await d.press(*"me/smol", "down", "enter", "h", "i", "enter")
        assert d.playground.info.model.name == "me/smol:chat" and d.session.chat.tokens[-1].logprob < 0
