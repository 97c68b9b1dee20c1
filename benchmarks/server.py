"""What the client adds to a real llama-server's time per token. It needs llama-server on PATH."""

import json
import statistics

import httpx
from llama_server import llama_server

from gpt2_play.engine.errors import quiet
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.protocol.requests import Generate, Row
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.remote import kinds
from gpt2_play.engine.remote.client import Client
from gpt2_play.engine.worker.pool import ModelPool

PROMPT = (Text("The ferry left at six, before the bakery opened"),)


def main():
    ours, bare = [], []
    with llama_server("-c", "1024") as url:
        engines = ModelPool(Options(server=url))
        server = kinds.connect(Client(url))
        for seed in range(9):
            settings = Settings(seed=seed, max_tokens=150, ignore_eos=True)
            steps = engines.perform(Generate((Row(ModelRef("", remote=True), PROMPT, settings),)), Controls(), quiet)
            ours.append([event for events in steps for event in events][-1].timing.ms_per_token)
            # The same request, whose reply is only stored. The last chunk has the server's own clock.
            path, body = server.request(PROMPT, settings)
            last = httpx.post(f"{url}/{path}", json=body, timeout=60, trust_env=False).text.split("data: ")[-2]
            timings = json.loads(last)["timings"]
            bare.append(timings["predicted_ms"] / (timings["predicted_n"] - 1))
    ours, bare = statistics.median(ours), statistics.median(bare)
    print(f"{ours:.2f} ms a token through the client, {bare:.2f} ms by the server's clock: {ours / bare - 1:+.1%}")


if __name__ == "__main__":
    main()
