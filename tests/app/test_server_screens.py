"""The playground on a server."""

import pytest
import servers
from driving import playing
from servers import FIRST, KEY, PROMPT

from gpt2_play.app.state.files.session_store import open_latest
from gpt2_play.engine.protocol.models import ModelRef, Options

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


async def test_the_playground_on_a_real_server(real, home, tmp_path):
    async with playing(SERVER, options=Options(device="cpu", server=real), temperature=0, max_tokens=6) as d:
        await d.press("ctrl+g")
        assert "does not score prompts" in d.screen and d.odds.alternatives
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


async def test_nothing_goes_to_a_server_until_the_person_sends_it(vllm, tiny):
    async with playing(tiny, prompt="Dear diary") as d:
        await d.burst("ctrl+t", "f4", "a secret", "enter", "f3", "ctrl+t")
    server = Options("cpu", server=vllm.url)
    async with playing(tiny, opened=open_latest(), options=server, first_model=SERVER) as d:
        await d.press("tab", "left", "left", "home", "s", "f3", "tab", "f4", "shift+tab", "left", "f2", "!")
        assert d.playground.info.model.remote and "has not been sent" in d.screen and vllm.bodies == []
        await d.burst("f7", "Hello", "ctrl+t", "!")
        assert vllm.bodies and all(body["prompt"].startswith("Hello") for body in vllm.bodies)
        assert not any("!" in body["prompt"] for body in vllm.bodies)


async def test_an_export_does_not_name_a_server_that_has_gone(tmp_path):
    with servers.vllm() as gone:
        options = Options("cpu", server=gone.url)
        async with playing(SERVER, options=options, prompt="a\tb") as d:
            await d.press("ctrl+g")
    async with playing(SERVER, opened=open_latest(), options=options) as d:
        await d.press("ctrl+g")
        await d.command("export")
        await d.answer("out.txt")
    exported = (tmp_path / "out.txt").read_text("utf-8")
    assert "a server gives none" in exported and gone.url.removeprefix("http://") not in exported


async def test_a_column_that_fails_leaves_the_others_running(vllm, tiny):
    vllm.script = [FIRST, {"error": {"message": "out of memory"}}]
    async with playing(tiny, options=Options("cpu", server=vllm.url), max_tokens=2000, ignore_eos=True) as d:
        await d.press("f9")
        await d.answer(f"models server:, {tiny}")
        assert "out of memory" in d.notices
        assert [column.outcome.finish for column in d.session.columns] == [None, "length"]


async def test_prompt_scores_steering_cancelling_and_chat_on_vllm(vllm):
    vllm.script = [FIRST, 0.02] * 1000
    async with playing(SERVER, options=Options(server=vllm.url), prompt="abc", max_tokens=1000) as d:
        story = d.session.story
        await d.pilot.press("ctrl+g")
        await d.until(lambda: len(story.nodes) > 2)
        d.playground.change(story.setup.settings.changed({"top_k": 5}))
        await d.until(lambda: story.head.origin.settings.top_k == 5 and vllm.hung_up.is_set())
        assert next(body for body in vllm.bodies if body["top_k"] == 5)["prompt"].startswith("abc one one")
        vllm.hung_up.clear()
        await d.press("escape")
        await d.until(vllm.hung_up.is_set)
        assert [token.logprob for token in story.tokens[:3]] == [None, -1, -1]
        await d.press("f4", "a", "enter", "ctrl+d", "left", "x", "ctrl+g")  # without the mark of its end
        continued = [body for body in vllm.bodies if "messages" in body and body["max_tokens"] > 1][-1]
        assert (
            continued["messages"][-1] == {"role": "assistant", "content": "Hi!"} and continued["continue_final_message"]
        )


async def test_a_chat_that_outgrows_a_server_shows_what_is_left_of_it():
    with servers.strict("vllm") as server:
        async with playing(SERVER, options=Options(server=server.url), max_tokens=2) as d:
            await d.burst("f4", "a" * 35, "enter")
            await d.burst("b" * 35, "enter")
            assert "no longer sees the turns above" in d.screen and "first 2 turns out of context" in d.screen
            await d.command("window")
            assert "user: bbb" in d.screen and "user: aaa" not in d.screen
