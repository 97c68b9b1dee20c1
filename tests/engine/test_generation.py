import itertools

import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PROSE, answer, forcing, generate, generate_rows

import gpt2_play
from gpt2_play.engine.generation.prompts import dropped, encode_prompt
from gpt2_play.engine.generation.stop_filter import StopFilter
from gpt2_play.engine.protocol.events import Done, Failed, Generated
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.prompts import Text, Tokens
from gpt2_play.engine.protocol.requests import Generate, Row, ScoreSpan
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.protocol.tokens import Token
from gpt2_play.engine.worker.pool import ModelPool
from gpt2_play.engine.worker.thread import Worker

PROMPT = "The lighthouse keeper opened the door and saw"
RICH = {"cfg": 1.5, "negative": "a cat", "presence_penalty": 0.4, "max_tokens": 12, "seed": 5}


def test_start_tokens_and_special_tokens(gpt2):
    def ids(text, bos=False):
        return encode_prompt(gpt2.model.tokenizer, (Text(text),), bos).ids

    assert (ids("a"), ids("a", bos=True), ids(""), ids("a<|endoftext|>b")) == (
        (64,),
        (50256, 64),
        (50256,),
        (64, 50256, 65),
    )


def test_an_empty_negative_prompt_is_the_start_token(gpt2):
    empty, start = (generate(gpt2, PROMPT, **RICH | {"negative": text}) for text in ("", "<|endoftext|>"))
    assert empty.tokens == start.tokens != generate(gpt2, PROMPT, **RICH).tokens


def test_a_seed_gives_the_same_tokens_alone_in_a_batch_cold_and_stepwise(gpt2):
    gpt2.model.predictor.forget()
    alone = generate(gpt2, PROMPT, **RICH)
    gpt2.model.predictor.forget()
    other, batched, _ = generate_rows(gpt2, (PROMPT, RICH | {"seed": 6}), (PROMPT, RICH), ("Else", {"max_tokens": 5}))
    assert batched.tokens == alone.tokens != other.tokens
    stepped = []
    for _ in range(12):
        so_far = Tokens(tuple(token.id for token in stepped))
        stepped += generate(gpt2, (Text(PROMPT), so_far), **RICH | {"max_tokens": 1}).tokens
    assert stepped == alone.tokens


def test_a_pass_left_running_disturbs_no_other_work(gpt2, tiny):
    def tokens(steps):
        return [event.token for events in steps for event in events if isinstance(event, Generated)]

    def run(loaded, seed):
        row = Row(loaded.info.model, (Text(PROMPT),), Settings(seed=seed, max_tokens=8, ignore_eos=True))
        return loaded.generate({0: row}, Controls(), 0.0)

    runs = [(gpt2, 1), (support.engine(tiny), 2), (gpt2, 3)]
    apart = [tokens(run(*each)) for each in runs]
    for loaded, _ in runs:
        loaded.model.predictor.forget()
    list(itertools.islice(run(gpt2, 4), 3))  # abandoned, as when a person presses escape
    in_turns = zip(*zip(*(run(*each) for each in runs), strict=True), strict=True)
    assert list(map(tokens, in_turns)) == apart


def test_alternatives_belong_to_their_token_and_agree_with_scoring(gpt2):
    made = generate(gpt2, PROMPT, temperature=0, max_tokens=5)
    gpt2.model.predictor.forget()
    scored = answer(gpt2, ScoreSpan(ModelRef(), (Text(PROMPT), Tokens(tuple(made.ids))))).tokens
    assert len({token.top for token in made.tokens}) == 5
    for token, again in zip(made.tokens, scored, strict=True):
        assert (token.top[0].id, token.top[0].logprob, token.sampled) == (token.id, token.logprob, 1)
        assert (again.logprob, again.rank, again.entropy) == (token.logprob, 1, token.entropy)


@pytest.mark.parametrize("length", [1023, 1024, 1025, 5000])
def test_generation_goes_on_past_the_context(length):
    loaded = support.engine("distilgpt2")
    ids = tuple((loaded.model.tokenizer.encode(PROSE) * 15)[:length])
    made = generate(loaded, (Tokens(ids),), max_tokens=50, ignore_eos=True)
    cuts = [event.usage.dropped for event in made.events]
    assert cuts == [dropped(length + step, 1024) for step in range(50)] and cuts[-1] % 256 == 0 < cuts[-1]
    seen = (*ids, *made.ids[:-1])[cuts[-1] :]
    assert 768 <= len(seen) <= 1024
    logits = support.oracle_logits(support.oracle("distilgpt2")[0], seen)[-1]
    assert made.tokens[-1].logprob == pytest.approx(support.log_softmax(logits)[made.ids[-1]], abs=0.05)


def test_a_long_negative_prompt_is_cut_too_and_typed_text_is_scored_in_the_same_windows(tiny):
    loaded = support.engine(tiny)
    made = generate(loaded, PROSE[:90], cfg=2, negative=PROSE[:500], max_tokens=50, ignore_eos=True)
    assert (made.events[-1].usage.dropped, made.events[-1].usage.dropped_negative) == (48, 456)
    scored = answer(loaded, ScoreSpan(ModelRef(), (Text(PROSE[:90]), Tokens(tuple(made.ids))))).tokens
    assert [token.logprob for token in scored] == [token.logprob for token in made.tokens]


def test_end_of_text_ends_unless_it_is_banned():
    model = gpt2_play.Model(forcing([64, 50256]))
    ended = model.generate("x", max_tokens=5)
    assert (ended.text, ended.samples[0].finish, support.ids(ended)) == ("a", "eos", [64, 50256])
    banned = model.generate("x", max_tokens=5, ignore_eos=True)
    assert banned.samples[0].finish == "length" and 50256 not in support.ids(banned)


def test_a_stop_string_across_tokens(gpt2):
    a, red, fo, xes, cus = ([gpt2.model.tokenizer.pieces.index(p)] for p in (b"a", b" red", b" fo", b"xes", b"cus"))
    (stopped,) = gpt2_play.Model(forcing(a + red + fo + xes)).generate("x", stop="red fox").samples
    assert (stopped.text, stopped.finish) == ("a ", "stop")
    assert (
        gpt2_play.Model(forcing(a + red + fo + cus)).generate("x", stop="red fox", max_tokens=4).text == "a red focus"
    )


@settings(max_examples=300)
@given(st.lists(st.text("ab", max_size=3), min_size=1), st.lists(st.text("ab", min_size=1, max_size=4), max_size=3))
def test_the_stream_is_the_text_before_the_first_stop_string(pieces, stops):
    stop_filter, chosen, shown, text = (
        StopFilter(0, 0, b""),
        Settings(stop=tuple(stops), max_tokens=len(pieces)),
        "",
        "",
    )
    for piece in pieces:
        if stop_filter.is_open:
            text += piece
            events = stop_filter.push(Token(0, piece.encode()), chosen, None)
            shown += "".join(event.token.piece.decode() for event in events if isinstance(event, Generated))
    assert shown == text[: min((text.index(stop) for stop in stops if stop in text), default=len(text))]


def drained(worker, job, enough):
    events = []
    support.until(lambda: events.extend(event for owner, event in worker.drain() if owner is job) or enough(events))
    return events


def test_the_worker_reports_a_failure_and_lives_on(tiny):
    worker = Worker(ModelPool(support.CPU))
    for name, ending in (("/no/such/model", Failed), (str(tiny), Done)):
        job = worker.submit(Generate((Row(ModelRef(name), (Text("a"),), Settings(seed=0, max_tokens=3)),)))
        assert type(drained(worker, job, lambda events: events and isinstance(events[-1], Done | Failed))[-1]) is ending
    worker.close()


def test_steering_takes_effect_from_the_next_token(gpt2):
    controls, hot, cold = (
        Controls(),
        Settings(seed=1, temperature=1.5, max_tokens=6),
        Settings(seed=1, temperature=0, max_tokens=6),
    )
    made = []
    for events in gpt2.generate({0: Row(ModelRef(), (Text(PROMPT),), hot)}, controls, 0.0):
        made += [event for event in events if isinstance(event, Generated)]
        controls.settings = {0: cold} if len(made) >= 2 else {}
    assert [event.settings for event in made] == [hot] * 2 + [cold] * 4
    assert [event.token.rank for event in made[2:]] == [1] * 4
