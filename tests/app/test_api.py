import io
import json
import random
import re
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import numpy as np
import pandas
import pytest
import support
from support import PROSE

import gpt2_play
from gpt2_play import PlayError

PROMPT = "The kettle is on the"
HI = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]


@pytest.fixture
def model():
    return support.model("gpt2")


@pytest.fixture
def small(tiny):
    with gpt2_play.load(tiny, device="cpu") as loaded:
        yield loaded


def timeless(record):
    return record | {"timing": set(record["timing"])}


def test_a_result_is_the_json_of_the_command_line(model, cli):
    result = model.generate(PROMPT, temperature=0.7, seed=1, samples=2, max_tokens=6, stop=["zz"], top=3)
    flags = ("-t", 0.7, "-s", 1, "--samples", 2, "-n", 6, "--stop", "zz", "--top", 3, "--json")
    printed = cli("generate", PROMPT, *flags).json
    assert timeless(result.to_dict()) == timeless(printed)
    sample, token = result.samples[1], result.samples[1].tokens[2]
    for owner, record in ((sample, printed["samples"][1]), (token, printed["samples"][1]["tokens"][2])):
        assert all(getattr(owner, key) == value for key, value in record.items() if not isinstance(value, list))
    assert [each.id for each in token.top] == [each["id"] for each in printed["samples"][1]["tokens"][2]["top"]]


def test_logprobs_and_alternatives_are_those_of_transformers(model):
    oracle, tokenizer = support.oracle("gpt2")
    ids = tokenizer(PROMPT).input_ids
    logits = support.oracle_logits(oracle, ids)
    every = model.logprobs(PROMPT, every=True)
    support.assert_faithful(logits, every)
    assert every.shape == (len(ids), 50257) and np.allclose(np.exp(every).sum(1), 1, atol=1e-4)
    assert np.array_equal(model.logprobs(PROMPT), every[-1]) and np.array_equal(model.logprobs(ids), every[-1])
    top = model.generate(PROMPT, max_tokens=1, temperature=0, top=25).samples[0].tokens[0].top
    assert [each.id for each in top] == np.argsort(-every[-1], kind="stable")[:25].tolist()
    assert model.tokenize(PROMPT) == ids and model.detokenize(np.array(ids)) == PROMPT


def test_chat_has_the_ids_of_the_template_from_python_and_the_command_line(cli, tmp_path):
    _, tokenizer = support.oracle("smollm2-instruct")
    assistant = support.model("smollm2-instruct")
    reply = assistant.chat(HI, seed=3, max_tokens=8)
    assert reply.prompt_ids == tokenizer.apply_chat_template(HI, add_generation_prompt=True)["input_ids"]
    assert "".join(token.text for token in assistant.stream(HI, seed=3, max_tokens=8)) == reply.text
    (tmp_path / "chat.json").write_bytes(json.dumps({"messages": HI}).encode("utf-8-sig"))
    for way in (["--chat", "--system", "Be brief.", "Hi"], ["--messages", "chat.json"]):
        printed = cli("generate", "-m", "smollm2-instruct", "-s", 3, "-n", 8, "--quiet", *way)
        assert (printed.out.decode(), printed.err) == (reply.text, b"")
    begun = [*HI, {"role": "assistant", "content": "Well"}]
    expected = tokenizer.apply_chat_template(begun, continue_final_message=True)["input_ids"]
    assert assistant.chat(begun, max_tokens=1).prompt_ids == expected


def test_a_stream_has_whole_characters_and_can_be_left(model):
    forced = gpt2_play.Model(support.forcing([30325, 222, 64, 50256]))
    assert [token.text for token in forced.stream("x")] == [" ", "😀", "a", ""]
    whole = model.generate(PROMPT, seed=2, max_tokens=8)
    stream = model.stream(PROMPT, seed=2, max_tokens=10**6, ignore_eos=True)
    taken = [next(stream).id for _ in range(3)]
    assert model.generate(PROMPT, seed=2, max_tokens=8).text == whole.text
    stream.close()
    assert taken == [token.id for token in stream.result.samples[0].tokens] and list(stream) == []


def test_many_prompts_give_what_each_gives_alone(small):
    prompts = [PROSE[7 * at : 8 * at + 1] for at in range(20)]
    settings = {"seed": 4, "samples": 2, "max_tokens": 9, "cfg": 1.5}
    together = [timeless(each.to_dict()) for each in small.generate_many(prompts, **settings)]
    assert together == [timeless(small.generate(prompt, **settings).to_dict()) for prompt in prompts]


def test_columns_of_pandas_are_taken_with_their_empty_cells(small):
    table = pandas.read_csv(io.StringIO("before,text\n,a b\nso,c\n"))
    assert small.score(table.text, context=table.before) == small.score(["a b", "c"], context=["", "so"])


def work(model, number):
    text = PROSE[20 * number : 23 * number + 5]
    made = model.generate(text, seed=number, max_tokens=12, samples=2)
    return [each.tokens for each in made.samples], model.score([text, "x y"], by="word"), model.logprobs(text).tolist()


def test_threads_get_what_each_would_get_alone(small):
    alone = [work(small, number) for number in range(32)]
    small.clear_cache()
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, [small] * 32, range(32))) == alone


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there are no interval timers here")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # one can land in a finaliser
def test_an_interruption_at_any_moment_changes_no_later_result(small):
    expected, chance, interrupted = [work(small, number) for number in range(8)], random.Random(0), 0
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for turn in range(200):
            small.clear_cache()
            try:
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 3e-3))
                for _ in range(20):
                    work(small, turn % 8)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupted += 1
            assert work(small, turn % 8) == expected[turn % 8]
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert interrupted > 150


def test_closing_frees_the_model(tiny):
    with gpt2_play.load(tiny, device="cpu") as model:
        stream = model.stream("a", ignore_eos=True)
        next(stream)
        runner = weakref.ref(model.runner)
    assert runner() is None
    for use in (lambda: list(stream), lambda: model.score("a")):
        with pytest.raises(PlayError, match="closed"):
            use()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: m.generate("a", temprature=1), "did you mean temperature"),
        (lambda m: m.generate("a", top_p=2), "top_p .* 0 to 1"),
        (lambda m: m.generate("a", samples=0), "samples"),
        (lambda m: m.generate("a", preset="gredy"), "greedy"),
        (lambda m: m.generate(["a", "b"]), "one text"),
        (lambda m: m.generate(None), "NoneType"),
        (lambda m: m.stream([999]).__next__(), "999 is not a token id"),
        (lambda m: m.chat("Hi"), "list of messages"),
        (lambda m: m.chat([{"role": "tool", "content": "a"}]), "role 'tool'"),
        (lambda m: m.score(["a"], by="words"), "did you mean word"),
        (lambda m: m.score(["a", "b"], context=["c"]), "2 texts and 1 contexts"),
        (lambda m: m.score(pandas.DataFrame({"text": ["a"]})), "column of texts, not DataFrame"),
        (lambda m: m.logprobs("a" * 97, every=True), "at most 96"),
        (lambda m: list(m.score_file("absent")), "absent"),
        (lambda m: gpt2_play.load("./absent"), "no file or folder"),
        (lambda m: gpt2_play.load(device="gpu"), "device cannot be 'gpu'"),
    ],
)
def test_every_mistake_is_a_play_error(small, call, words):
    with pytest.raises(PlayError, match=words):
        call(small)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_text_stays_text_in_a_notebook(model):
    attack = '<script>alert("x")</script><img src=a> &amp;'
    forced = gpt2_play.Model(support.forcing([*model.tokenize(attack), 50256]))
    for drawn in (forced.generate("x"), model.generate(attack, max_tokens=1), model.score(attack, context=attack)):
        page = Page(drawn._repr_html_())
        assert attack in page.text and page.tags <= {"style", "div", "small", "p", "b", "span"}


SNAPSHOT = """
import gc, logging, os, random, signal, sys, threading, warnings
import gpt2_play
assert not {"numpy", "numba", "torch", "textual", "yaml"} & set(sys.modules)
import huggingface_hub, numba, numpy, torch

def settings():
    return (
        gc.get_threshold(), gc.isenabled(), sys.getswitchinterval(), sys.getrecursionlimit(), sys.excepthook,
        sys.unraisablehook, threading.excepthook, signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM),
        dict(os.environ), os.getcwd(), random.getstate(), numpy.random.get_state()[1].tolist(), numpy.geterr(),
        torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_rng_state().tolist(),
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction,
        huggingface_hub.logging.get_verbosity(), logging.getLogger().level, logging.getLogger().handlers[:],
    )

torch.set_num_threads(3)
before = settings()
for name, backend in (("distilgpt2", "auto"), (sys.argv[1], "torch")):
    with gpt2_play.load(name, device="cpu", backend=backend) as model:
        model.generate("a", max_tokens=2), model.score(["a b"], by="word")
        assert settings() == before, [(a, b) for a, b in zip(before, settings()) if a != b]
"""


def test_no_setting_of_the_process_changes(tiny):
    done = subprocess.run([sys.executable, "-c", SNAPSHOT, tiny], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout == "", done.stderr[-2000:]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (support.ROOT / page).read_text("utf-8"), re.DOTALL)


def test_the_manual_s_examples_run_in_a_real_jupyter_kernel_which_can_be_interrupted():
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel(kernel_name="python3")

    def run(code, on_output=None):
        shown = []

        def take(message):
            shown.append(message["content"])
            if on_output and message["msg_type"] == "stream":
                on_output()

        return client.execute_interactive(code, output_hook=take, timeout=300)["content"], shown

    try:
        for code in [*examples("README.md"), *examples("docs/python.md")]:
            reply, shown = run(code)
            assert reply["status"] == "ok" and any(each.get("text", "").strip() for each in shown), (code, reply)
        run("before = model.generate('Hi', seed=1, max_tokens=9)")
        endless = "print('go', flush=True); model.generate('Hi', max_tokens=10**6, ignore_eos=True)"
        stopping = threading.Timer(0.5, manager.interrupt_kernel)
        assert run(endless, stopping.start)[0]["ename"] == "KeyboardInterrupt"
        _, shown = run("after = model.generate('Hi', seed=1, max_tokens=9); assert after.text == before.text; after")
        (drawn,) = [each["data"]["text/html"] for each in shown if "data" in each]
        assert len(re.findall(r'<span class="t\d" title="model [^"]*%', drawn)) == 9
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
