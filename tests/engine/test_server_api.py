"""`gpt2_play.load(server=...)`, on a real llama-server and on stand-ins. A real Ollama has a file of its own."""

import json
import signal
import threading

import pytest
import servers
import support
from servers import FIRST, PROMPT
from stand_in import serving

import gpt2_play
from gpt2_play.engine.errors import PlayError

HI = [{"role": "user", "content": "Hi"}]
TEXTS = ["The kettle is on.", "😀 and 你好", "hasn't", "12 cats"]
CONTEXTS = ["", "We said", "The sketch of those trucks", "é 😀\n"]


@pytest.fixture
def vllm():
    with servers.vllm() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def local():
    with gpt2_play.load("gpt2", device="cpu", backend="torch") as model:
        yield model


def test_a_real_llama_server(local, monkeypatch):
    servers.set_key(monkeypatch)
    greedy = {"temperature": 0, "max_tokens": 6}
    with servers.real() as url, gpt2_play.load(server=url) as model:
        expected = local.generate(PROMPT, **greedy).samples[0].text
        assert model.generate(PROMPT, **greedy).samples[0].text == expected
        assert "".join(token.text for token in model.stream(PROMPT, **greedy)) == expected
        assert [token.rank for token in model.chat(HI, ignore_eos=True, **greedy).samples[0].tokens] == [1] * 6
        with pytest.raises(PlayError, match="llama-server does not score"):
            model.score(TEXTS)


def test_vllm(vllm):
    with gpt2_play.load("big", server=vllm.url) as model:
        assert model.generate("a").samples[0].text == " one two\u2028é"
        assert next(iter(model.stream("a"))).logprob == -1
        assert model.chat(HI).samples[0].text == "Hi!"
        rows = model.score(["abc", "a", "ab?", *["abcd"] * 40], bos=False)
    assert [row["logprob"] for row in rows] == [-2, None, None, *[-3] * 40]
    assert "no token with another" in rows[1]["error"] and "no odds for one" in rows[2]["error"]


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("by", ["item", "word"])
def test_scores_from_a_server_are_the_local_ones(local, by, bos):
    with servers.scoring(adds_start=True) as server, gpt2_play.load(server=server.url) as model:
        theirs, ours = (each.score(TEXTS, context=CONTEXTS, by=by, bos=bos) for each in (model, local))
    for served, expected in zip(theirs, ours, strict=True):
        assert served.pop("bits_word_end", None) is None
        assert served == pytest.approx({key: expected[key] for key in served}, abs=0.005)


def test_an_item_that_a_server_cannot_score_says_why():
    with servers.scoring(adds_start=True) as server, gpt2_play.load(server=server.url) as model:
        joined, long, fine = model.score(["\n\nb", "a " * 40, "b"], context=["a\n", "", ""])
    assert "joins its start" in joined["error"] and "too long" in long["error"] and fine["bits"] > 0


def test_a_start_token_that_is_not_as_asked_is_refused_once():
    with servers.scoring(adds_start=False) as server, gpt2_play.load(server=server.url) as model:
        with pytest.raises(PlayError, match="no start token"):
            model.score(TEXTS)
        assert [body["prompt"] for body in server.bodies] == ["a"]
        server.adds_start = True
        echo = server.choices
        server.choices = lambda body: echo(body | {"add_special_tokens": True})
        with pytest.raises(PlayError, match="always puts a start token"):
            model.score(TEXTS, bos=False)


def readers():
    return {thread for thread in threading.enumerate() if thread.name == "stream"}


@pytest.mark.parametrize("call", ["generate", "score"])
def test_an_interruption_hangs_up_and_leaves_other_calls_running(vllm, call):
    def interrupt_once_it_is_asked():
        support.until(lambda: len(vllm.bodies) == 2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with gpt2_play.load(server=vllm.url) as model:
        vllm.script = [FIRST, 1.0, servers.completion(" two", [" two"], "stop")]
        other = iter(model.stream("b"))
        assert next(other).text == " one"
        before, vllm.delay = readers(), 30
        threading.Thread(target=interrupt_once_it_is_asked).start()
        with pytest.raises(KeyboardInterrupt):
            getattr(model, call)("private")
        support.until(lambda: readers() <= before, seconds=10)
        vllm.delay = 0
        assert model.chat(HI).samples[0].text == "Hi!"
        assert [token.text for token in other] == [" two"]


class Ollama:
    """What a real one here cannot be made to do: be another version, or have a model in the cloud."""

    def __init__(self, version):
        self.posted = []
        models = [{"name": "big:cloud", "remote_host": "https://cloud.example"}, {"name": "e:1"}, {"name": "m:1"}]
        self.pages = {
            "/v1/models": {"data": [{"id": model["name"], "owned_by": "library"} for model in models]},
            "/api/version": {"version": version},
            "/api/tags": {"models": models},
            "/api/ps": {"models": []},
            "/api/chat": {"_debug_info": {"rendered_template": "?"}},
        }

    def __call__(self, request):
        body = json.loads(request.rfile.read(int(request.headers.get("Content-Length", 0))) or "{}")
        self.posted.append(body)
        lines = [self.pages.get(request.path)]
        if request.path == "/api/show":
            capability = "embedding" if body["model"] == "e:1" else "completion"
            lines = [{"capabilities": [capability], "details": {"quantization_level": "Q4_0"}}]
        elif request.path == "/api/generate":
            repeated = {"response": "x", "logprobs": [{"token": "x", "logprob": -1}]}
            lines = [*[repeated] * 31, {"error": "prediction aborted, token repeat limit reached"}]
        request.begin()
        request.wfile.write("".join(json.dumps(line) + "\n" for line in lines).encode())


def test_an_ollama_model_that_runs_elsewhere_or_writes_no_text_is_never_used():
    with serving(ollama := Ollama("0.30.0-rc1")) as url:
        for name, cause in (("big:cloud", "another machine"), ("e:1", "does not write text")):
            with pytest.raises(PlayError, match=cause):
                gpt2_play.load(name, server=url)
        with gpt2_play.load(server=url) as model:
            assert (model.info.model.name, model.info.served, model.info.variant) == ("m:1", ("e:1", "m:1"), "Q4_0")
            assert model.generate("a", max_tokens=40).samples[0].text == "x" * 40
    assert "big:cloud" not in str(ollama.posted) and "a" + "x" * 31 in [body.get("prompt") for body in ollama.posted]


def test_an_ollama_that_gives_no_odds_is_refused():
    with serving(Ollama("0.12.10")) as url, pytest.raises(PlayError, match=r"update it to 0\.12\.11"):
        gpt2_play.load(server=url)
