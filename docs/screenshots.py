"""Draw the pictures of the docs from the real app, with real weights."""

import asyncio
import os
import re
import sys
from pathlib import Path

DOCS = Path(__file__).parent
os.environ["GPT2_PLAY_HOME"] = str(DOCS.parent / ".test_cache")
sys.path.append(str(DOCS.parent / "tests"))

from driving import playing  # noqa: E402

PROMPT = "The lighthouse keeper opened the door and saw"
JOHN_GAVE = "After John and Mary went to the store, John gave a bottle of milk to"


def save(driver, name):
    picture = driver.app.export_screenshot(title="gpt2-play", simplify=True)
    (DOCS / f"{name}.svg").write_text(re.sub(r"@font-face {.*?}", "", picture, flags=re.S), "utf-8")


async def main():
    async with playing(size=(124, 31), prompt=PROMPT, seed=9, max_tokens=150) as driver:
        await driver.press("ctrl+g", "tab", "home", *["right"] * 9)
        save(driver, "play")
        driver.playground.change(driver.session.setup.settings.changed({"max_tokens": 50}))
        await driver.press("f3", "ctrl+g")
        save(driver, "compare")
    async with playing(size=(124, 40), prompt=PROMPT) as driver:
        await driver.press("ctrl+o", "down", "down")
        await driver.until(lambda: "on disk" in driver.screen)
        save(driver, "picker")
    async with playing(size=(140, 34), prompt=JOHN_GAVE, bos=True) as driver:
        await driver.press("f6", "a", *"John", "enter", "3")
        save(driver, "inside")
    async with playing(size=(80, 24)) as driver:
        await driver.burst("ctrl+p", "lesson", "enter", "enter", "pagedown", "pagedown")
        save(driver, "lesson")
    async with playing("smollm2-instruct", size=(100, 28), temperature=0.3, max_tokens=8192) as driver:
        await driver.burst("f4", "What is the capital of France?", "enter")
        await driver.burst("Write a short Python function that reverses a string, in a code block.", "enter")
        save(driver, "chat")


asyncio.run(main())
