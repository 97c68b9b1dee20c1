"""A chat that outgrows the context, and the switch for thinking, against transformers' templates."""

import json

import pytest
import support
from chat_models import written

import gpt2_play
from gpt2_play.engine.errors import PlayError

SYSTEM = {"role": "system", "content": "the tide"}
HI = [{"role": "user", "content": "the kettle"}]
CONTEXT = 160
# As Gemma's does, it keeps the system prompt inside the first message.
SYSTEM_IN_MESSAGE = (
    "{% for m in messages[1:] %}<|im_start|>{{ m.role }}\n"
    "{% if loop.first %}{{ messages[0].content }}\n\n{% endif %}{{ m.content }}<|im_end|>\n"
    "{% endfor %}<|im_start|>assistant\n"
)


def opened(folder, template=None):
    from transformers import AutoTokenizer

    written("qwen3", folder)
    changes = {"config.json": {"max_position_embeddings": CONTEXT}}
    if template:
        changes["tokenizer_config.json"] = {"chat_template": template}
    for name, change in changes.items():
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | change))
    theirs = AutoTokenizer.from_pretrained(folder)

    def expected(messages, **switches):
        return theirs.apply_chat_template(messages, add_generation_prompt=True, **switches)["input_ids"]

    return gpt2_play.load(str(folder), device="cpu", backend="torch", quiet=True), expected


def exchanges(count):
    return [{"role": role, "content": f"the {number}"} for number in range(count) for role in ("user", "assistant")]


@pytest.mark.parametrize("template", [None, SYSTEM_IN_MESSAGE], ids=["apart", "inside"])
def test_a_long_chat_keeps_its_system_prompt_and_drops_whole_exchanges(tmp_path, template):
    model, expected = opened(tmp_path, template)
    firsts = []
    for count in range(14):
        turns = [*exchanges(count), *HI]
        window = model.window([SYSTEM, *turns])
        shortened = [expected([SYSTEM, *turns[first:]]) for first in range(0, len(turns), 2)]
        assert list(window.ids) in shortened and len(window.ids) <= CONTEXT
        assert window.dropped == len(shortened[0]) - len(window.ids)
        assert len(window.ids) > CONTEXT // 2 if len(shortened[0]) > CONTEXT else not window.dropped
        firsts.append(shortened.index(list(window.ids)))
    assert firsts == sorted(firsts) and firsts[-1] > 3


def test_a_seed_gives_the_same_reply_however_it_is_split_as_turns_leave(tmp_path):
    model, expected = opened(tmp_path)
    chat, settings = [SYSTEM, *exchanges(3), *HI], {"seed": 3, "ignore_eos": True}
    whole = model.chat(chat, max_tokens=170, **settings).samples[0]
    ids = [token.id for token in whole.tokens]
    assert whole.dropped_tokens > len(expected(chat)) - len(expected([SYSTEM, *HI]))
    for split in (40, 100, 160):
        stream = model.stream(chat, continuation_ids=ids[:split], max_tokens=10, **settings)
        assert [token.id for token in stream] == ids[split : split + 10]


def test_a_message_that_is_too_long_alone_loses_its_start_and_not_the_system_prompt(tmp_path):
    model, _ = opened(tmp_path)
    long = {"role": "user", "content": support.PROSE[:900] + " END"}
    window = model.window([SYSTEM, *exchanges(2), long])
    assert window.text.startswith("<|im_start|>system\nthe tide<|im_end|>\n<|im_start|>user\n")
    assert window.text.endswith(" END<|im_end|>\n<|im_start|>assistant\n") and len(window.ids) <= CONTEXT
    with pytest.raises(PlayError, match="the system prompt takes"):
        model.chat([long | {"role": "system"}, *HI])


def test_thinking_is_switched_off_as_transformers_does_it(tmp_path, cli):
    model, expected = opened(tmp_path)
    assert list(model.chat(HI, max_tokens=1).prompt_ids) == expected(HI)
    switched = expected(HI, enable_thinking=False)
    assert list(model.chat(HI, max_tokens=1, no_thinking=True).prompt_ids) == switched != expected(HI)
    flags = "--chat", "--no-thinking", "--backend", "torch", "-n", 1, "--json"
    assert cli("generate", "-m", tmp_path, *flags, "the kettle").json["prompt_ids"] == switched


def test_a_template_that_always_thinks_refuses_the_switch(tmp_path):
    model, _ = opened(tmp_path, "{{ messages[-1].content }}<think>")
    with pytest.raises(PlayError, match="no switch for thinking"):
        model.chat(HI, no_thinking=True)
