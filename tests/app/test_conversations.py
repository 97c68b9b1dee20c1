"""Chat as a person uses it."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import support
from driving import playing

from gpt2_play.app.state.document.conversation import CHAT_SETTINGS, system_prompt, turns
from gpt2_play.app.state.document.tree import Origin
from gpt2_play.app.state.files import chat_export
from gpt2_play.app.state.files.session_store import open_latest, open_session
from gpt2_play.app.state.live import chatting, tuning, writing
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Text, Turn, thinks
from gpt2_play.engine.protocol.tokens import Token

SMALL = {"size": (80, 24), "max_tokens": 4, "ignore_eos": True}
CODE = "<think>\nsecret plan\n</think>\n\nRun **this**:\n```sh\nls\x1b[201~ -l\n```\nor\n```python\nprint(1)\n```"


def said(branch):
    return [(turn.role, turn.text(branch)) for turn in turns(branch)]


async def script(d, *exchanges):
    """Replies as if a model had written them, a token for each character."""
    chat = d.session.chat
    origin = Origin(ModelRef("someone/sage"), "", chat.setup.settings)
    for message, reply in exchanges:
        head = chat.tree.add_turn(chat.tree.add_text(chat.tree.add_turn(chat.head, "user"), message), "assistant")
        for token in (*(Token(1, letter.encode(), -1.0) for letter in reply), Token(2, b"<end>", ends=True)):
            head = chat.tree.add_token(head, token, origin)
        chat.move_to(head)
    d.app.changed()
    await d.settle()


async def test_each_conversation_has_its_own_model_settings_and_system_prompt(tiny, tmp_path):
    other = ModelRef(str(shutil.copytree(tiny, tmp_path / "other")))
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4", "first", "enter")
        await d.burst("unsent", "ctrl+n")
        d.playground.load(other, d.session.chat.setup)
        d.playground.change(replace(d.session.chat.setup.settings, top_k=3))
        await d.command("system_prompt")
        await d.burst("Be.", "ctrl+s", "second", "enter")
        assert "other" in d.screen and "first" not in d.screen and "unsent" not in d.screen
    async with playing(tiny, opened=open_latest(), size=(80, 24)) as d:
        await d.burst("f4", "f4", "first", "f2", "Named", "enter", "enter")
        assert "─ Named ─" in d.screen and d.app.query_one("MessageEditor").text == "unsent"
        setups = [d.session.setup, *(each.branch.setup for each in d.session.conversations)]
        assert [(each.model == other, each.settings.top_k) for each in setups] == [(False, 40), (False, 40), (True, 3)]
        assert [system_prompt(each.branch) for each in d.session.conversations] == ["", "Be."]


async def test_a_deleted_conversation_comes_back_after_a_restart_until_it_is_erased(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4", "a secret", "enter")
        before = said(d.session.chat)
        await d.burst("f4", "f8", "escape")
        assert "secret" not in d.screen
    async with playing(tiny, opened=open_latest()) as d:
        await d.burst("f4", "f4", "tab", "enter")
        assert said(d.session.chat) == before
        await d.burst("f4", "f8", "tab", "f8", "f8", "escape")
    assert "secret" not in d.playground.autosave.store.path.read_text("utf-8")


async def test_a_conversation_is_found_from_another_session(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4", "kettles", "enter")
        await d.burst("about whales", "enter")
        await d.burst("ctrl+n", "tides", "enter")
        await d.command("new_session")
        await d.burst("f4", "whales")
        await d.until(lambda: "↗ kettles" in d.screen)
        await d.burst("enter")
        assert d.session.conversation.label == "kettles" and "about whales" in d.screen


async def test_the_system_prompt_changes_while_the_turns_stay_and_the_old_one_can_be_restored(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.command("system_prompt")
        await d.burst("Old.", "ctrl+s", "hi", "enter")
        chat, head = d.session.chat, d.session.chat.head
        await d.command("system_prompt")
        await d.burst("f7", "New.", "ctrl+s")
        assert chat.head is head and chat.prompt()[:3] == (Turn("system"), Text("New."), Turn("user"))
        await d.command("restore")
        await d.burst("enter")
        assert system_prompt(chat) == "Old." and chat.head is head


async def test_a_chat_of_format_1_opens_whole_and_its_system_turn_can_change(tiny, tmp_path):
    stored = json.loads((support.ROOT / "tests" / "golden" / "session-1.json").read_bytes())
    nodes = stored["chat"]["nodes"]
    if nodes[0].get("role") != "system":
        for node in nodes:
            node["parent"] = node["parent"] or 9001
        nodes[:0] = {"number": 9000, "parent": 0, "role": "system"}, {"number": 9001, "parent": 9000, "text": "Be."}
    Path("old.json").write_text(json.dumps(stored))
    async with playing(tiny, opened=open_session(tmp_path / "old.json")) as d:
        chat = d.session.chat
        (_, system), *others = said(chat)
        odds = [token.logprob for token in chat.tokens[turns(chat)[1].start :]]
        assert system_prompt(chat) == system and chat.setup is not d.session.setup and any(odds)
        await d.command("system_prompt")
        await d.burst("f7", "New.", "ctrl+s")
        assert said(chat) == others and system_prompt(chat) == "New."
        assert [token.logprob for token in chat.tokens[1:]] == odds


async def test_a_cut_reply_says_so_and_one_that_met_a_stop_string_does_not(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4", "hi", "enter")
        assert "cut short · ctrl+g goes on" in d.screen
        await d.burst("ctrl+g")
        assert len(d.session.chat.nodes) == 3 + 8
    async with playing(max_tokens=CHAT_SETTINGS.max_tokens, temperature=0, stop=(".", "\n")) as d:
        await d.burst("f4", "hi", "enter")
        assert d.session.chat.outcome.finish == "stop" and "cut short" not in d.screen
    chat = open_latest().session.chat
    assert not turns(chat)[-1].is_cut(chat)


async def test_a_message_sent_in_mid_reply_waits_its_turn_and_survives_a_quit(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4")
        d.playground.set_pace(0.001)
        await d.pilot.press(*"a", "enter", "b", "enter", "c", "enter")
        await d.until(lambda: d.screen.count("waits its turn") == 2)
        d.playground.set_pace(None)
        await d.burst("ctrl+r")
        assert [text for role, text in said(d.session.chat) if role == "user"] == ["a", "b", "c"]
        assert len(d.session.chat.nodes) == 3 * (3 + 4)
        d.playground.set_pace(0.001)
        await d.pilot.press("d", "enter", "e", "enter", "f")
        await d.until(lambda: d.session.drafts.get("message") == "f")
    async with playing(tiny, opened=open_latest()) as d:
        await d.burst("f4")
        assert d.app.query_one("MessageEditor").text == "e\n\nf"


async def test_a_message_that_comes_back_keeps_a_key_of_the_same_frame(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4", "f")
        box = d.app.query_one("MessageEditor")
        d.session.conversation.waiting.append("e")
        box.insert("g")
        d.app._tick()
        d.app._show()
        await d.until(lambda: d.session.drafts["message"] == "e\n\nfg")
        assert box.text == "e\n\nfg"


async def test_up_recalls_and_never_replaces_typing(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4")
        await script(d, ("one", "1"), ("two\nlines", "2"))
        box = d.app.query_one("MessageEditor")
        for key, expected in (("up", "two\nlines"), ("up", "one"), ("up", "one"), ("down", "two\nlines"), ("down", "")):
            await d.burst(key)
            assert box.text == expected
        await d.burst("new", "up")
        assert box.text == "new"


async def test_thoughts_fold_and_a_reply_or_its_code_is_copied(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4")
        await script(d, ("first", "Plain."), ("how?", CODE))
        assert "sage" in d.screen and "Thought for 2 words" in d.screen and "Run this:" in d.screen
        assert "secret" not in d.screen and "\x1b" not in d.screen and "Sampling" not in d.screen
        await d.burst("shift+tab", "o", "Y", "enter")
        assert "secret plan" in d.screen and d.app.clipboard == "ls␛[201~ -l"
        await d.burst("Y", "down", "enter")
        assert d.app.clipboard == "print(1)"
        await d.burst("y")
        assert d.app.clipboard.startswith("Run **this**")
        await d.burst("home", "y")
        assert d.app.clipboard == "Plain."
        await d.burst("down", "right", "right")
        assert "Sampling" in d.screen and d.session.chat.cursor == turns(d.session.chat)[1].start + 1


async def test_a_reply_keeps_the_switch_for_thinking_that_it_began_with(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.command("thinking")
        await d.burst("hi", "enter")
        await d.command("thinking")
        chat = d.session.chat
        assert not thinks(chat.prompt())
        await d.burst("more", "enter")
        assert thinks(chat.prompt()) and not thinks(chat.prompt(turns(chat)[1].start))


async def test_a_long_chat_fills_the_pane_and_pages_back_to_its_start(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4")
        await script(d, *((f"question {number}?", f"answer {number}.") for number in range(40)))
        await d.burst("ctrl+n", "f4", "enter")
        transcript = d.app.query_one("Transcript")
        assert "answer 39." in d.screen.splitlines()[transcript.region.bottom - 2] and len(transcript._laid_out) == 30
        seen = ""
        for _ in range(22):
            await d.burst("pageup")
            seen += d.screen
        assert all(f"answer {number}." in seen for number in range(37)) and d.app.focused.text == ""
        await d.burst("more", "enter")
        assert "cut short" in d.screen and "turns out of context" in d.screen
        await d.burst("shift+tab", "C")
        assert "ids cannot say which turns were left out" in d.notices


async def test_editing_a_reply_keeps_the_later_turns_as_the_models(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4")
        await script(d, ("one", "a red fox"), ("two", "Later."))
        await d.burst("shift+tab", "home", "down", "e", "f7", "a blue fox", "ctrl+s")
        chat = d.session.chat
        assert [text for _, text in said(chat)] == ["one", "a blue fox", "two", "Later."]
        assert [node.text for node in chat.typed_nodes] == ["one", "blue", "two"]
        assert chat.tokens[-2].logprob is None and "cut short" not in d.screen  # its odds were for another text
        await d.burst("u")
        assert said(chat)[1] == ("assistant", "a red fox")


async def test_a_reply_is_compared_with_the_whole_history_and_each_models_template():
    from transformers import AutoTokenizer

    async with playing(max_tokens=6, temperature=0) as d:
        await d.command("system_prompt")
        await d.burst("Be brief.", "ctrl+s")
        await script(d, ("I am Ada.", "Hello."), ("Who am I?", "Nobody."), ("Oh.", "Sorry."))
        await d.burst("shift+tab", "up", "up", "up", "f9")
        await d.answer("models gpt2 smollm2-instruct")
        assert d.playground.tab == "compare" and "Who am I?" in d.screen
        history = [("system", "Be brief."), ("user", "I am Ada."), ("assistant", "Hello."), ("user", "Who am I?")]
        theirs = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
        messages = [{"role": role, "content": text} for role, text in history]
        ids = theirs.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        base, tuned = d.session.columns
        assert tuned.outcome.usage.seen == len(ids) + len(tuned.tokens) - tuned.first_shown != base.outcome.usage.seen
        await d.burst("tab", "p")
        assert d.playground.tab == "chat" and said(d.session.chat) == said(tuned) and "‹ 3/3 ›" in d.screen
        assert (d.session.chat.setup.model.name, d.session.setup.model.name) == ("smollm2-instruct", "gpt2")
        await d.burst("f2", "f3")
        assert d.session.columns[0].tree is d.session.story.tree


async def test_a_preset_leaves_replies_their_length_and_flags_reach_only_a_chat_in_sight(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4", "hi", "enter")
        setup = d.session.chat.setup
        tuning.apply_preset(d.playground, d.playground.presets.get("greedy"))
        assert (setup.settings.temperature, setup.settings.max_tokens) == (0, CHAT_SETTINGS.max_tokens)
        tuning.change_at_launch(d.playground, None, {"top_k": 5})
        await d.burst("f2")
        tuning.change_at_launch(d.playground, None, {"top_k": 6})
        assert (setup.settings.top_k, d.session.setup.settings.top_k) == (5, 6)


async def test_the_tokens_and_the_editor_say_whose_turn_it_is(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4")
        await script(d, ("one", "First."))
        await d.burst("ctrl+d")
        assert "│ sage " in d.screen
        await d.burst("e")
        assert "Edit your message" in d.screen
        await d.burst("escape", "left", "left", "e")
        assert "Edit the reply" in d.screen


async def test_the_list_finds_another_version_of_a_turn_and_an_unsent_message(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4", "kettles", "enter")
        await d.command("edit")
        await d.burst("f7", "tides", "ctrl+s")
        await d.burst("whales", "f4", "kettles")
        assert "Conversations · 1" in d.screen
        await d.burst("ctrl+u", "whales")
        assert "Conversations · 1" in d.screen


async def test_an_export_tells_where_the_system_prompt_changed_and_which_reply_was_changed(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4")
        for system, message in (("Old.", "one"), ("Old.", "two"), ("New.", "three")):
            chatting.set_system_prompt(d.playground, system)
            await d.burst(message, "enter")
        chat = d.session.chat
        writing.rewrite(d.playground, chat, turns(chat)[1].node, "Mine.")
        writing.rewrite(d.playground, chat, turns(chat)[5].node, turns(chat)[5].text(chat) + " And mine.")
        chatting.set_system_prompt(d.playground, "Unused.")
    parts = chat_export.conversation(chat).split("\n\n")
    words = ["Old.", "one", "Mine.", "two", "New.", "three", "Unused."]
    assert [part for part in parts if part in words] == words
    assert [part.endswith("changed by you") for part in parts].count(True) == 1


async def test_a_system_prompt_stops_no_reply_in_another_conversation(tiny):
    async with playing(tiny, **SMALL) as d:
        await d.burst("f4")
        first = d.session.chat
        chatting.send(d.playground, "hi")
        chatting.begin_new(d.playground)
        chatting.set_system_prompt(d.playground, "Be.")
        d.app.changed()
        await d.settle()
        assert first.outcome.finish == "length" and system_prompt(d.session.chat) == "Be."
