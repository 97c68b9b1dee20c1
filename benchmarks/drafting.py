"""How much sooner a text is written with drafting: python benchmarks/drafting.py [MODEL [DRAFT ...]]

The contenders take turns on each prompt, as the machine's bandwidth drifts, and must write the same tokens.
"""

import argparse
import statistics

import gpt2_play

OPENINGS = (
    "The ferry left at six, before the bakery opened",
    "City officials said on Monday that the bridge",
    "To change a bicycle tyre, first",
    "The main difference between a virus and a bacterium is",
    "Dear Ms Okafor,\n\nThank you for",
    "def parse_date(text):\n",
)
QUESTIONS = (
    "Tell me a story about a fox who runs a post office.",
    "Why is the sky blue?",
    "Write a function in JavaScript that debounces another.",
    "Draft a polite email that asks for a deadline to be moved.",
    "What should I cook with lentils, spinach and rice?",
    "Compare renting a flat with buying one.",
)
# Greedy text from a small model falls into loops, which are easy to guess, so it is reported apart.
SETTINGS = {"sampled": {}, "cfg": {"cfg": 1.5}, "greedy": {"temperature": 0}}


def write(model, prompt, **settings):
    model.clear_cache()
    result = model.stream(prompt, ignore_eos=True, **settings)
    tokens = list(result)
    return tokens, result.result.timing.ms_per_token


def compare(models, prompts, **settings):
    times = {draft: [] for draft in models}
    for seed, prompt in enumerate(prompts):
        texts = []
        for draft in list(models)[:: -1 if seed % 2 else 1]:
            tokens, ms_per_token = write(models[draft], prompt, seed=seed, **settings)
            texts.append(tokens)
            times[draft].append(ms_per_token)
        assert all(text == texts[0] for text in texts)
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="gpt2")
    parser.add_argument("drafts", nargs="*", default=["auto"])
    parser.add_argument("--tokens", type=int, default=200)
    parser.add_argument("--only", choices=SETTINGS)
    given = parser.parse_args()
    models = {draft: gpt2_play.load(given.model, device="cpu", draft=draft) for draft in ("off", *given.drafts)}
    chats = [[{"role": "user", "content": question}] for question in QUESTIONS]
    prompts = chats if models["off"].info.has_chat_template else OPENINGS
    for name in [given.only] if given.only else SETTINGS:
        times = compare(models, prompts, max_tokens=given.tokens, **SETTINGS[name])
        for draft, own in times.items():
            gains = [plain / drafted for plain, drafted in zip(times["off"], own, strict=True)]
            gain = f"{sum(times['off']) / sum(own):.2f}x ({min(gains):.2f} to {max(gains):.2f} by prompt)"
            print(f"{name:8} {draft:18} {statistics.mean(own):6.2f} ms a token   {gain if draft != 'off' else ''}")


if __name__ == "__main__":
    main()
