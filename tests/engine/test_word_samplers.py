"""Biases, DRY and XTC on GPT-2, beside a real llama-server. Their arithmetic is in test_sampling.py."""

import math

import httpx
import pytest
import servers
from hypothesis import given
from hypothesis import strategies as st
from support import answer, generate

from gpt2_play.engine.errors import PlayError, quiet
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.protocol.requests import Inspect
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.words import BANNED, Bias
from gpt2_play.engine.remote.runner import RemoteRunner

OFF = {"temperature": 1, "top_k": 0, "top_p": 1}
REPEATING = "Tom: the red fox ran home. Ann said the red fox sat down. Then, the red fox ran off and the red fox"


def listed(loaded, prompt, **chosen):
    query = Inspect(ModelRef(), (Text(prompt),), Settings().changed(chosen))
    return {each.piece: each for each in answer(loaded, query).alternatives}


def test_dry_gets_greedy_gpt2_out_of_a_loop_and_looks_no_further_than_its_window(gpt2):
    def repeats(ids):
        runs = list(zip(ids, ids[1:], ids[2:], ids[3:], ids[4:], ids[5:], strict=False))
        return len(runs) - len(set(runs))

    looping, dried = (generate(gpt2, "I like cats. I like", temperature=0, max_tokens=40, dry=dry) for dry in (0, 0.8))
    assert repeats(looping.ids) > 15 > 3 > repeats(dried.ids)
    assert listed(gpt2, REPEATING, dry=1)[b" sat"].shifts == (("DRY", -1.75),)
    assert listed(gpt2, REPEATING, dry=1, dry_window=12)[b" sat"].shifts == ()


def test_a_bias_moves_one_logit_and_says_so(gpt2):
    plain = listed(gpt2, "The cat sat on", **OFF)
    biased = listed(gpt2, "The cat sat on", **OFF, bias={" the": -2, " a": "ban", " zombies": 20})
    ratios = {piece: biased[piece].sampled / plain[piece].sampled for piece in (b" the", b" his", b" a")}
    assert math.log(ratios[b" the"] / ratios[b" his"]) == pytest.approx(-2, abs=1e-4) and ratios[b" a"] == 0
    assert (biased[b" a"].cut, biased[b" the"].shifts, biased[b" his"].shifts) == ("ban", (("bias", -2),), ())
    assert biased[b" the"].logprob == plain[b" the"].logprob and biased[b" zombies"].sampled > 0.5


def test_a_bias_on_what_is_no_token_of_this_model_is_refused(gpt2):
    with pytest.raises(PlayError, match=r"' lighthouses' names no token of this model, which reads it as ' l', "):
        generate(gpt2, "A", bias=(" lighthouses=-2",))


@given(st.lists(st.sampled_from([b"\\", b"x", b"41", b"=", b" ", b"\n", b"\0", b"\xe2", "é".encode()]), min_size=1))
def test_any_token_can_be_named(parts):
    for amount in (-2.0, 0.125, BANNED):
        bias = Bias(b"".join(parts), amount)
        (entry,) = Settings().changed({"bias": [bias._replace(amount=1.0).entry, bias.entry]}).bias
        assert Bias.parse(entry) == bias and "\0" not in entry


@pytest.mark.parametrize("bad", ["the", "=2", "the=much", "the=nan", "the=inf", "the=101"])
def test_bad_biases_are_refused_by_name(bad):
    with pytest.raises(PlayError, match=r"^bias must be"):
        Settings().changed({"bias": bad})


@pytest.fixture(scope="module")
def real():
    with pytest.MonkeyPatch.context() as patch, servers.real() as url:
        servers.set_key(patch)
        runner = RemoteRunner(ModelRef("", remote=True), url, quiet)
        yield url, runner
        runner.close()


@pytest.mark.parametrize(
    "chosen",
    [
        {"dry": 0.8},
        {"dry": 2, "dry_base": 1.1, "dry_allowed_length": 3},
        {"dry": 2, "dry_window": 12},
        {"dry": 2, "dry_breaker": []},
        {"dry": 2, "dry_breaker": [" ran"]},
        {"dry": 2, "dry_allowed_length": 1, "dry_breaker": ["e red"]},
        {"xtc": 1, "xtc_threshold": 0.05, "temperature": 1.5},
        {"xtc": 1, "xtc_threshold": 0.03, "dry": 0.8, "top_p": 1},
    ],
    ids=str,
)
def test_the_sampled_odds_are_those_of_a_real_llama_server(gpt2, real, chosen):
    url, runner = real
    chosen = {"top_p": 1} | chosen
    _, body = runner._server.request((Text(REPEATING),), Settings(seed=0, max_tokens=1).changed(chosen))
    body |= {"stream": False, "post_sampling_probs": True, "n_probs": 40}
    reply = httpx.post(url + "/completion", json=body, headers={"Authorization": f"Bearer {servers.KEY}"}, timeout=60)
    theirs = {bytes(each["bytes"]): each["prob"] for each in reply.json()["completion_probabilities"][0]["top_probs"]}
    ours, plain = listed(gpt2, REPEATING, **chosen), listed(gpt2, REPEATING, top_p=1)
    assert all(each.sampled == pytest.approx(theirs.get(piece, 0), abs=0.01) for piece, each in ours.items())
    assert max(abs(each.sampled - theirs.get(piece, 0)) for piece, each in plain.items()) > 0.02


def test_llama_server_is_sent_biases_and_dry_and_refuses_bans(gpt2, real):
    _, runner = real
    chosen = {"temperature": 0, "max_tokens": 12, "dry": 0.8, "bias": (" cats=ban", " fish=4")}
    remote, local = (generate(each, "I like cats. I like", **chosen).text for each in (runner, gpt2))
    assert remote == local != generate(gpt2, "I like cats. I like", **chosen | {"bias": ()}).text
    with pytest.raises(PlayError, match="' lighthouses' names no token"):
        generate(runner, "A", bias=(" lighthouses=-2",))
    with pytest.raises(PlayError, match="Banned phrases are unavailable on llama-server"):
        generate(runner, "A", ban=("cat",))


@pytest.mark.parametrize("flag", ["--ban=cat", "--bias=a=1", "--dry=1", "--xtc=1"])
def test_other_servers_refuse_each_by_name(cli, monkeypatch, flag):
    servers.set_key(monkeypatch)
    label = {"ban": "Banned phrases", "bia": "Token biases", "dry": "DRY", "xtc": "XTC"}[flag[2:5]]
    with servers.vllm() as server:
        cli("generate", "a", "--server", server.url, flag).assert_refused(label, "unavailable on vLLM")
        assert cli("generate", "a", "--server", server.url, "--dry-base=2", "--xtc-threshold=0.2").status == 0
