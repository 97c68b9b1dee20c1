"""A real llama-server, and a stand-in that answers as vLLM's source says it does."""

import json
import math
import shutil
import threading

import pytest
from driving import playing
from llama_server import free_port, llama_server
from stand_in import serving

from gpt2_play.app.state.session_store import open_latest
from gpt2_play.engine.protocol import Model, Options
from gpt2_play.engine.remote import client

KEY = "sk-very-secret"
PROMPT = "The lighthouse keeper opened the door and saw"
SERVER = Model("", remote=True)


@pytest.fixture(scope="module")
def real():
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on PATH")
    with llama_server("--api-key", KEY, "-c", "1024", "-t", "1") as url:
        yield url


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("GPT2_PLAY_API_KEY", KEY)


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


async def test_the_playground_on_a_real_server(real, home, tmp_path):
    async with playing(SERVER, options=Options(device="cpu", server=real), temperature=0, max_tokens=6) as d:
        assert "does not score prompts" in d.screen and d.odds.alternatives[0].piece == b" a"
        await d.press("ctrl+g")
        await d.to_text()
        await d.press("left", "2")
        assert "branch 2/2" in d.screen
        await d.press("f9")
        await d.answer("models server: gpt2")
        assert d.session.columns[0].text() == d.session.columns[1].text() != PROMPT
        await d.command("export")
        await d.answer("out.json")
        await d.press("f4", "h", "i", "enter")
        assert len(d.session.chat.nodes) == 3 + 6
    stored = [path.read_text("utf-8") for path in (*home.glob("sessions/*.json"), tmp_path / "out.json")]
    assert len(stored) == 2 and not any(KEY in text or real in text for text in stored)
    async with playing((opened := open_latest()).session.setup.model, opened=opened) as d:
        assert "--server URL" in d.notices and d.session.story.text().startswith(PROMPT)


def completion(text, tokens, finish=None, first_is_prompt=False):
    tops = [{token: -1.0, " best": -0.5} for token in tokens]
    logprobs = [-1.0] * len(tokens)
    if first_is_prompt:
        tops[0] = logprobs[0] = None
    listed = {"text_offset": [0] * len(tokens), "token_logprobs": logprobs, "tokens": tokens, "top_logprobs": tops}
    return {
        "choices": [{"index": 0, "text": text, "logprobs": listed, "finish_reason": finish, "stop_reason": None}],
        "usage": None,
    }


def chat_chunk(text, finish=None):
    entry = {"token": text, "logprob": -1.0, "bytes": list(text.encode())}
    return {
        "choices": [
            {
                "index": 0,
                "delta": {"content": text},
                "logprobs": {"content": [entry | {"top_logprobs": [entry]}]},
                "finish_reason": finish,
            }
        ]
    }


FIRST = completion(" one", [" one"])
USAGE = {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 5}}
WHOLE = [
    FIRST,
    completion(" two\u2028", [" two", "\u2028"]),
    completion("", [""]),
    completion("é", ["é"]),
    completion("", ["</s>"], "stop"),
    USAGE,
]


class Vllm:
    def __init__(self):
        self.bodies, self.script, self.status, self.hung_up = [], WHOLE, 200, threading.Event()

    def __call__(self, request):
        if request.path == "/v1/models":
            request.begin()
            request.wfile.write(
                json.dumps({"data": [{"id": "big", "owned_by": "vllm", "max_model_len": 4096}]}).encode()
            )
            return
        self.bodies.append(body := json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        request.begin(self.status)
        if self.status != 200:
            request.wfile.write(
                json.dumps({"error": {"message": f"{self.script} {request.headers['Authorization']}"}}).encode()
            )
            return
        script = [chat_chunk("Hi"), chat_chunk("!", "stop")] if "messages" in body else self.script
        if body.get("echo"):
            script = [completion(body["prompt"], list(body["prompt"]), "length", first_is_prompt=True)]
        elif body["max_tokens"] == 1:
            script = [completion(" one", [" one"], "length")]
        try:
            for chunk in script:
                if isinstance(chunk, float):
                    threading.Event().wait(chunk)
                else:
                    request.wfile.write(f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode())
            request.wfile.write(b"data: [DONE]\n\n" * (USAGE in script))
        except ConnectionError:
            self.hung_up.set()


@pytest.fixture
def vllm():
    with serving(stand_in := Vllm()) as stand_in.url:
        yield stand_in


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


async def test_a_column_that_fails_leaves_the_others_running(vllm, tiny):
    vllm.script = [FIRST, {"error": {"message": "out of memory"}}]
    async with playing(tiny, options=Options("cpu", server=vllm.url), max_tokens=2000, ignore_eos=True) as d:
        await d.press("f9")
        await d.answer(f"models server:, {tiny}")
        assert "out of memory" in d.notices
        assert [column.outcome.finish for column in d.session.columns] == [None, "length"]


def test_a_setting_that_servers_lack_is_refused(cli, vllm):
    cli("generate", "a", "--server", vllm.url, "--bos").assert_refused("start token is unavailable")


def test_no_server_and_no_url(cli):
    cli("generate", "a", "--server", f"127.0.0.1:{free_port()}").assert_refused("cannot be reached")
    cli("generate", "a", "--server", "http://me:secret@127.0.0.1").assert_refused("plain URL")


async def test_prompt_scores_steering_cancelling_and_chat_on_vllm(vllm):
    vllm.script = [FIRST, 0.02] * 1000
    async with playing(SERVER, options=Options(server=vllm.url), prompt="abc", max_tokens=1000) as d:
        story = d.session.story
        assert [token.logprob for token in story.tokens] == [None, -1, -1]
        await d.pilot.press("ctrl+g")
        await d.until(lambda: len(story.nodes) > 2)
        d.playground.change(story.setup.settings.changed({"top_k": 5}))
        await d.until(lambda: story.head.origin.settings.top_k == 5 and vllm.hung_up.is_set())
        assert next(body for body in vllm.bodies if body["top_k"] == 5)["prompt"].startswith("abc one one")
        vllm.hung_up.clear()
        await d.press("escape")
        await d.until(vllm.hung_up.is_set)
        await d.press("f4", "a", "enter", "ctrl+g")
        continued = [body for body in vllm.bodies if "messages" in body and body["max_tokens"] > 1][-1]
        assert (
            continued["messages"][-1] == {"role": "assistant", "content": "Hi!"} and continued["continue_final_message"]
        )
