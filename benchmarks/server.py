"""What the client adds to a real llama-server's time per token. It needs llama-server on PATH."""

import json
import statistics
from dataclasses import asdict

import httpx
from llama_server import llama_server

import gpt2_play
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.remote import kinds
from gpt2_play.engine.remote.client import Client

PROMPT = "The ferry left at six, before the bakery opened"


def main():
    ours, bare = [], []
    with llama_server("-c", "1024") as url:
        model = gpt2_play.load(server=url)
        server = kinds.connect(Client(url))
        for seed in range(9):
            settings = Settings(seed=seed, max_tokens=150, ignore_eos=True)
            ours.append(model.generate(PROMPT, **asdict(settings)).timing.ms_per_token)
            # The same request, whose reply is only stored. The last chunk has the server's own clock.
            path, body = server.request((Text(PROMPT),), settings)
            last = httpx.post(f"{url}/{path}", json=body, timeout=60, trust_env=False).text.split("data: ")[-2]
            timings = json.loads(last)["timings"]
            bare.append(timings["predicted_ms"] / (timings["predicted_n"] - 1))
    ours, bare = statistics.median(ours), statistics.median(bare)
    print(f"{ours:.2f} ms a token through the client, {bare:.2f} ms by the server's clock: {ours / bare - 1:+.1%}")


if __name__ == "__main__":
    main()
