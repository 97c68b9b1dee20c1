"""The client, on a real llama-server and on stand-ins for other servers."""

import math

import pytest
import servers
from llama_server import free_port
from servers import FIRST, KEY, PROMPT

from gpt2_play.engine.remote import client


@pytest.fixture(scope="module")
def real():
    with servers.real() as url:
        yield url


@pytest.fixture
def vllm():
    with servers.vllm() as stand_in:
        yield stand_in


@pytest.fixture(autouse=True)
def key(monkeypatch):
    servers.set_key(monkeypatch)


def test_greedy_text_and_odds_agree_with_the_local_engine(cli, real):
    remote, local = (
        cli("generate", PROMPT, "-t", 0, "-n", 16, "--json", *flags).json for flags in (["--server", real + "/v1/"], [])
    )
    assert remote["samples"][0]["text"] == local["samples"][0]["text"] and remote["timing"]["ms_per_token"] > 0
    for theirs, ours in zip(remote["samples"][0]["tokens"], local["samples"][0]["tokens"], strict=True):
        assert (theirs["id"], theirs["rank"], theirs["sampled_prob"], len(theirs["top"])) == (ours["id"], 1, None, 10)
        assert math.exp(theirs["logprob"]) == pytest.approx(math.exp(ours["logprob"]), abs=0.02)


def test_seeds_stops_our_order_and_whole_characters(cli, real):
    def run(*flags, prompt=PROMPT):
        return cli("generate", prompt, "--server", real, "-n", 8, "--json", *flags).json["samples"][0]

    assert run("-s", 4)["text"] == run("-s", 4)["text"] != run("-s", 5)["text"]
    whole = run("-t", 0)["text"]
    stopped = run("-t", 0, "--stop", whole[5:12])
    assert stopped["finish"] == "stop" and stopped["text"] == whole[:5]
    # Temperature first makes the odds nearly even, so top-p keeps most of top-k. Last, it would keep one token.
    assert (
        max(
            token["rank"] or 11
            for token in run("-t", 50, "--top-p", 0.9, "-s", 1, prompt="1 2 3 4 5 6 7 8 9")["tokens"][:1]
        )
        > 1
    )
    joined = run("-t", 0, prompt="Hi 😀 😀 😀 😀 😀")
    assert (joined["text"], joined["finish"], joined["tokens"][0]["logprob"]) == (" 😀" * 4, "length", None)


def test_what_the_real_server_refuses(cli, real, monkeypatch):
    cli("generate", "a " * 1100, "--server", real).assert_refused("too long for its context")
    filled = cli("generate", "a " * 1018, "--server", real, "--ignore-eos")
    assert filled.status == 1 and filled.out and b"filled its context" in filled.err
    cli("generate", "a", "--server", real, "-m", "other").assert_refused("no model 'other'", "gpt2-F16")
    for arguments in (["generate", "a", "-c", 2], ["compress", "--text", "a"], ["score", __file__]):
        cli(*arguments, "--server", real).assert_refused("unavailable")
    monkeypatch.setenv("GPT2_PLAY_API_KEY", "wrong")
    cli("generate", "a", "--server", real).assert_refused("401", "GPT2_PLAY_API_KEY")


def test_the_reply_shape_of_vllm_and_every_setting_sent(cli, vllm):
    made = cli("generate", "a", "--server", vllm.url, "-s", 0, "--json").json
    sample = made["samples"][0]
    assert (made["model"], sample["text"], sample["finish"]) == ("big", " one two\u2028é", "eos")
    assert [(each["text"], each["logprob"]) for each in sample["tokens"][0]["top"]] == [(" best", -0.5), (" one", -1.0)]
    expected = {"temperature": 0.9, "top_k": 40, "top_p": 0.95, "min_p": 0, "seed": 0, "max_tokens": 200}
    assert (expected | {"presence_penalty": 0, "frequency_penalty": 0, "repetition_penalty": 1}).items() <= vllm.bodies[
        0
    ].items()


@pytest.mark.parametrize(
    ("status", "said", "cause"),
    [
        (401, "", "GPT2_PLAY_API_KEY"),
        (404, "", "no such model"),
        (429, "", "rate limit"),
        (400, "This model's maximum context length is 4096 tokens", "too long"),
    ],
)
def test_a_refusal_is_explained_without_the_key(cli, vllm, status, said, cause):
    vllm.status, vllm.script = status, said
    (result := cli("generate", "a", "--server", vllm.url)).assert_refused(cause, "Bearer [key]")
    assert KEY.encode() not in result.err


@pytest.mark.parametrize(
    ("then", "cause"),
    [
        ([2.0], "sent nothing"),
        ([], "before it was whole"),
        ([{"choices": [{"text": " two", "logprobs": None}]}], "no log-probabilities"),
        ([{"error": {"message": "out of memory"}}], "out of memory"),
        ([{"choices": 7}], "shape"),
    ],
)
def test_a_fault_in_mid_stream_keeps_the_text_so_far(cli, vllm, monkeypatch, then, cause):
    monkeypatch.setattr(client, "STALL_SECONDS", 1)
    vllm.script = [FIRST, *then]
    result = cli("generate", "a", "--server", vllm.url, "--stop", "one day")
    assert (result.status, result.out) == (1, b" one") and cause in result.err.decode()


def test_a_setting_that_servers_lack_is_refused(cli, vllm):
    cli("generate", "a", "--server", vllm.url, "--bos").assert_refused("start token is unavailable")


def test_no_server_and_no_url(cli):
    cli("generate", "a", "--server", f"127.0.0.1:{free_port()}").assert_refused("cannot be reached")
    cli("generate", "a", "--server", "http://me:secret@127.0.0.1").assert_refused("plain URL")
