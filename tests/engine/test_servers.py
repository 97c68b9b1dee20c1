"""The client, on a real llama-server and on stand-ins for other servers."""

import json
import math
import re
import threading
import time

import psutil
import pytest
import servers
from llama_server import free_port
from servers import FIRST, KEY, PROMPT

from gpt2_play.engine.errors import PlayError, quiet
from gpt2_play.engine.protocol.events import Generated, Inspected
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.protocol.prompts import Text, Turn
from gpt2_play.engine.protocol.requests import Generate, Inspect, Row, ScoreSpan
from gpt2_play.engine.protocol.settings import MAX_SEED, Settings
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.remote import client
from gpt2_play.engine.remote.llama_server import LlamaServer
from gpt2_play.engine.remote.runner import RemoteRunner
from gpt2_play.engine.worker.pool import ModelPool

SERVER = ModelRef("", remote=True)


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
    assert run("-s", MAX_SEED)["text"] == run("-s", MAX_SEED)["text"]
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
        ([{"choices": [{"text": "", "finish_reason": "abort"}]}], "broke off"),
        ([{"error": {"message": "out of memory"}}], "out of memory"),
        ([{"choices": 7}], "shape"),
    ],
)
def test_a_fault_in_mid_stream_keeps_the_text_so_far(cli, vllm, monkeypatch, tmp_path, then, cause):
    monkeypatch.setattr(client, "STALL_SECONDS", 1)
    vllm.script = [FIRST, *then]
    result = cli("generate", "a", "--server", vllm.url, "--stop", "one day")
    assert (result.status, result.out) == (1, b" one") and cause in result.err.decode()
    result = cli("generate", "a", "--server", vllm.url, "--stop", "one day", "--json", "--log", "log")
    record = json.loads(result.out)
    assert result.status == 1 and cause in record["error"] and (tmp_path / "log").read_bytes() == result.out
    assert (record["samples"][0]["text"], record["samples"][0]["finish"]) == (" one", None)


def test_a_setting_that_servers_lack_is_refused(cli, vllm):
    cli("generate", "a", "--server", vllm.url, "--bos").assert_refused("start token is unavailable")


def test_no_server_and_no_url(cli):
    cli("generate", "a", "--server", f"127.0.0.1:{free_port()}").assert_refused("cannot be reached")
    cli("generate", "a", "--server", "http://me:secret@127.0.0.1").assert_refused("plain URL")


def events_of(url, request):
    return [event for step in ModelPool(Options(server=url)).perform(request, Controls(), quiet) for event in step]


def reply(url, message="Hi", **settings):
    prompt = (Turn("user"), Text(message), Turn("assistant"))
    events = events_of(url, Generate((Row(SERVER, prompt, Settings(**{"seed": 0, "max_tokens": 3} | settings)),)))
    return [event.token for event in events if isinstance(event, Generated)]


def test_a_server_is_told_to_skip_thinking_only_when_asked(vllm):
    reply(vllm.url), reply(vllm.url, no_thinking=True)
    chats = [body for body in vllm.bodies if "messages" in body]
    assert [body.get("chat_template_kwargs") for body in chats] == [None, {"enable_thinking": False}]


def test_tokens_that_a_real_server_drafted_have_no_odds_and_the_run_goes_on(cli, real):
    def run(url):
        return cli("generate", "one two three four five six " * 8, "--server", url, "-t", 0, "-n", 12, "--json").json

    sizes = ("--spec-ngram-simple-size-n", "3", "--spec-ngram-simple-size-m", "4")
    with servers.real("--spec-type", "ngram-simple", *sizes) as drafting:
        (drafted,), (plain,) = run(drafting)["samples"], run(real)["samples"]
    assert (drafted["text"], drafted["finish"]) == (plain["text"], "length")
    for token, reference in zip(drafted["tokens"], plain["tokens"], strict=True):
        assert token["logprob"] in (None, pytest.approx(reference["logprob"], abs=0.05))


def test_a_real_server_is_not_sent_a_special_token_in_a_message(real):
    with pytest.raises(PlayError, match=re.escape("read <|endoftext|> in a message")):
        reply(real, "What does it mean?<|endoftext|>Bye")
    assert len(reply(real, "What do <b> and <| endoftext|> mean?", ignore_eos=True)) == 3


@pytest.mark.parametrize(
    ("kind", "has_tokenizer"), [("vllm", True), ("sglang", True), ("vllm", False), ("other", False)]
)
def test_nor_is_any_other(kind, has_tokenizer):
    with servers.strict(kind) as server:
        server.has_tokenizer = has_tokenizer
        for spelling in server.SPECIALS if has_tokenizer else server.SPECIALS[:-1]:
            with pytest.raises(PlayError, match=re.escape(spelling)):
                reply(server.url, f"a {spelling} b")
        assert server.bodies == []
        assert len(reply(server.url, "<think> <table> List<T> [TODO] <?>")) == 3


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_a_rank_is_true_or_absent_and_the_ten_likeliest_are_listed(cli, kind):
    with servers.strict(kind) as server:
        server.draws = range(14)
        chatted = reply(server.url, max_tokens=14)
        completed = cli("generate", "a", "--server", server.url, "-n", 14, "--json").json["samples"][0]["tokens"]
    for ranks in ([token.rank for token in chatted], [token["rank"] for token in completed]):
        assert ranks == [*range(1, 11), None, None, None, None]
    for drawn, token in enumerate(chatted):
        assert [each.piece for each in token.top] == [b" t%d" % each for each in sorted({*range(10), drawn})]


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_top_k_off_and_the_ban_on_end_of_text_have_our_meaning(cli, kind):
    with servers.strict(kind) as server:
        server.draws = [1, None]
        flags = ("generate", "a", "--server", server.url, "-k", 0, "-n", 4)
        assert cli(*flags).out == b" t1" and cli(*flags, "--ignore-eos").out == b" t1 t0 t1 t0"
        assert server.bodies[0]["top_k"] == -1


@pytest.mark.parametrize(("kind", "room"), [("vllm", 4), ("sglang", 3)])
def test_a_length_past_the_context_is_capped(cli, kind, room):
    with servers.strict(kind) as server:
        filled = cli("generate", "a" * 60, "--server", server.url, "--ignore-eos")
        assert (filled.status, filled.out) == (1, b" t0" * room) and b"filled its context" in filled.err
        server.draws = [1, None]
        assert cli("generate", "a" * 60, "--server", server.url, "--json").json["samples"][0]["finish"] == "eos"
        assert [token.piece for token in reply(server.url, max_tokens=200)] == [b" t1"]
        refused = cli("generate", "a" * 64, "--server", server.url)
        assert (refused.status, refused.out) == (1, b"") and b"too long for its context" in refused.err


def test_a_server_of_another_kind_may_ignore_settings(cli):
    with servers.strict("other") as server:
        assert b"may ignore top-k" in cli("generate", "a", "-n", 1, "--server", server.url).err


def test_text_with_no_log_probabilities_is_kept(cli, vllm):
    vllm.script = [FIRST, {"choices": [{"text": " two three", "logprobs": None, "finish_reason": "length"}]}]
    (sample,) = cli("generate", "a", "--server", vllm.url, "-n", 3, "--json").json["samples"]
    assert (sample["text"], sample["finish"]) == (" one two three", "length")
    assert [token["logprob"] for token in sample["tokens"]] == [-1, None]


def test_a_server_that_does_not_echo_scores_no_prompt():
    with servers.strict("other") as server, pytest.raises(PlayError, match="does not score prompts"):
        server.choices = lambda body: [server.choice(body, 0) | {"finish_reason": "length"}]
        events_of(server.url, ScoreSpan(SERVER, (Text("abc"),)))


def test_json_is_valid_whatever_numbers_a_server_sends(cli, vllm, tmp_path):
    def chunk(logprob):
        entry = {"token": "x", "id": logprob, "logprob": logprob}
        logprobs = {"content": [entry | {"top_logprobs": [entry, {"token": "y", "logprob": -20}]}]}
        return {"choices": [{"text": "x", "logprobs": logprobs}], "timings": {"predicted_n": logprob}}

    vllm.script = list(map(chunk, (-3.4e38, -math.inf, math.nan, None, -9999.0, 7.5, 2e-6)))
    out = cli("generate", "a", "--server", vllm.url, "-n", 7, "--json", "--log", "log").out
    tokens = json.loads(out, parse_constant=pytest.fail)["samples"][0]["tokens"]
    assert [token["logprob"] for token in tokens] == [None] * 6 + [0] and (tmp_path / "log").read_bytes() == out
    assert [[each["logprob"] for each in token["top"]] for token in tokens] == [[-20]] * 6 + [[0, -20]]
    assert {token["id"] for token in tokens} == {None}


@pytest.mark.parametrize(
    ("typed", "has_key", "root"),
    [
        ("models.example:8000", True, "https://models.example:8000/"),
        ("192.0.2.1:80/a/v1/", True, "https://192.0.2.1:80/a/"),
        ("localhost.example", True, "https://localhost.example/"),
        ("127.0.0.1.example", True, "https://127.0.0.1.example/"),
        ("http://models.example:8000/v1", True, "http://models.example:8000/"),
        ("models.example:8000", False, "http://models.example:8000/"),
        ("LocalHost:8000", True, "http://localhost:8000/"),
        ("127.0.0.2:8000", True, "http://127.0.0.2:8000/"),
        ("[::1]:8000", True, "http://[::1]:8000/"),
    ],
)
def test_a_key_leaves_in_clear_only_if_http_was_typed(typed, has_key, root):
    assert str(client.address(typed, has_key)) == root


def test_a_plain_server_elsewhere_never_sees_the_key_unasked(cli, vllm, monkeypatch):
    monkeypatch.setattr(client, "_is_loopback", lambda host: False)
    monkeypatch.setattr(client, "CONNECT_SECONDS", 1)
    cli("generate", "a", "--server", vllm.url.removeprefix("http://")).assert_refused("HTTPS", f"type {vllm.url}")
    assert vllm.bodies == [] and cli("generate", "a", "--server", vllm.url).status == 0


def test_flags_that_a_server_cannot_follow_are_told(cli, vllm):
    cli("generate", "a", "--server", vllm.url, "--tokenizer", "x").assert_refused("--tokenizer")
    cli("generate", "a", "--server", vllm.url, "--server", vllm.url + "/b").assert_refused("Two servers")
    assert b"--precision does nothing" in cli("generate", "a", "--server", vllm.url, "--precision", "fast").err


@pytest.mark.parametrize("has_begun", [False, True])
def test_closing_leaves_no_thread_and_no_connection_though_the_server_is_silent(vllm, has_begun):
    def connections():
        port = int(vllm.url.rpartition(":")[2])
        return [each for each in psutil.Process().net_connections() if each.raddr and each.raddr.port == port]

    vllm.script, vllm.delay = [FIRST, 30.0], 0 if has_begun else 30
    runner = RemoteRunner(SERVER, vllm.url, quiet)
    others = set(threading.enumerate())
    steps = runner.generate({0: Row(SERVER, (Text("a"),), Settings(seed=0))}, Controls(), 0)
    for events in steps:
        if any(isinstance(event, Generated) for event in events) or (vllm.bodies and not has_begun):
            break
    assert connections()
    began = time.perf_counter()
    runner.close()
    assert time.perf_counter() - began < 5 and not connections()
    assert not [thread for thread in set(threading.enumerate()) - others if thread.name == "stream"]
    with pytest.raises(PlayError, match="no longer connected"):
        list(runner.answer(ScoreSpan(SERVER, (Text("a"),))))


# Chats

THINKING = r"""
{%- for message in messages %}
    {{- message.role + ':\n' }}
    {%- if message.reasoning_content %}{{ '<think>\n' + message.reasoning_content + '\n</think>\n\n' }}{% endif %}
    {{- message.content + '\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- 'assistant:\n' }}
    {%- if enable_thinking is false %}{{ '<think>\n\n</think>\n\n' }}{% endif %}
{%- endif %}"""


@pytest.fixture(scope="module")
def small_real():
    with servers.real("--jinja", "--chat-template", THINKING, "-c", "256", "-np", "1") as url:
        yield url


def chat_of(*texts):
    """They take turns after a system prompt, and a reply is next."""
    spans = [span for at, text in enumerate(texts) for span in (Turn("assistant" if at % 2 else "user"), Text(text))]
    return (Turn("system"), Text("Be."), *spans, Turn("assistant"))


def generated(url, prompt, **settings):
    row = Row(SERVER, prompt, Settings(**{"temperature": 0, "seed": 0, "max_tokens": 4} | settings))
    return [event for event in events_of(url, Generate((row,))) if isinstance(event, Generated)]


def text_of(events):
    return b"".join(event.token.piece for event in events).decode()


@pytest.mark.parametrize(("no_thinking", "ending"), [(False, ""), (True, "<think>\n\n</think>\n\n")])
def test_a_real_servers_template_is_told_whether_to_think(small_real, no_thinking, ending):
    def odds(prompt):
        (first,) = generated(small_real, prompt, max_tokens=1, no_thinking=no_thinking)
        return first.usage.seen, first.token.logprob

    as_written = (Text(f"system:\nBe.\nuser:\nHi\nassistant:\n{ending}"),)
    assert odds(chat_of("Hi")) == pytest.approx(odds(as_written), abs=0.05)


def test_thoughts_that_a_real_server_sends_apart_are_marked_again(small_real, monkeypatch):
    whole, own = "<think>\nA plan\n</think>\n\nYes", LlamaServer._own_fields
    forced = {"grammar": f"root ::= {json.dumps(whole)}"}
    monkeypatch.setattr(LlamaServer, "_own_fields", lambda *given: own(*given) | forced)
    assert text_of(generated(small_real, chat_of("Hi"), max_tokens=40)) == whole


def test_a_chat_that_outgrows_a_real_server_loses_whole_turns(small_real):
    texts = [f"Turn {number} is about" + " a kettle" * 10 for number in range(13)]
    events = generated(small_real, chat_of(*texts))
    dropped = events[0].usage.dropped_turns
    fitting = generated(small_real, chat_of(*texts[dropped:]))
    assert dropped == 8 and fitting[0].usage.dropped_turns == 0
    assert (text_of(events), events[-1].usage.seen) == (text_of(fitting), fitting[-1].usage.seen)
    (odds,) = (
        each
        for each in events_of(small_real, Inspect(SERVER, chat_of(*texts), Settings()))
        if isinstance(each, Inspected)
    )
    assert odds.alternatives[0].logprob == pytest.approx(events[0].token.logprob, abs=0.05)
    longer = generated(small_real, chat_of(*texts), max_tokens=110, ignore_eos=True)
    assert len(longer) == 110 and longer[-1].usage.dropped_turns > dropped


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_so_does_one_on_another_server_and_its_last_message_stays(kind):
    with servers.strict(kind) as server:
        events = generated(server.url, chat_of(*(letter * 30 for letter in "abcde")))
        assert [message["content"] for message in server.bodies[-1]["messages"]] == ["Be.", "e" * 30]
        assert [event.usage.dropped_turns for event in events] == [4] * 4
        with pytest.raises(PlayError, match="too long for its context"):
            generated(server.url, chat_of("a", "b", "c" * 64))
