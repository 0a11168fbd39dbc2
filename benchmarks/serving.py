"""How well does the server batch, and what does choosing the prompt cost? Uses the shipped agent and its sample."""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from statistics import fmean, median
from typing import Any

import openai
import tyro

from parl import paths
from parl.cli import command
from parl.corpora.loading import load_corpus

CLIENTS, ROUNDS, ALONE, TOGETHER = 32, 3, 16, 128


async def _ask(client: openai.AsyncOpenAI, text: str, prompt: str | None = None) -> tuple[float, Any]:
    started = time.perf_counter()
    reply = await client.chat.completions.create(
        model="parl", messages=[{"role": "user", "content": text}], seed=0, extra_body={"parl": {"prompt": prompt}}
    )
    return time.perf_counter() - started, reply


async def _throughput(client: openai.AsyncOpenAI, texts: Sequence[str], clients: int) -> tuple[float, dict[str, Any]]:
    waiting, replies, started = list(texts), {}, time.perf_counter()

    async def one_client() -> None:
        while waiting:
            text = waiting.pop()
            replies[text] = (await _ask(client, text))[1]

    await asyncio.gather(*(one_client() for _ in range(clients)))
    return len(texts) / (time.perf_counter() - started), replies


async def _measure(url: str) -> dict[str, Any]:
    client, openers = openai.AsyncOpenAI(base_url=url, api_key="none"), load_corpus("sample").openers("train")
    # Each request starts differently, so that no cache spares it any work.
    texts = (f"{number}. {openers[number % len(openers)]}" for number in range(10**6))
    alone, together, own, forced, chosen = [], [], [], [], []
    for _ in range(ROUNDS):
        alone.append((await _throughput(client, [next(texts) for _ in range(ALONE)], 1))[0])
        rate, replies = await _throughput(client, [next(texts) for _ in range(TOGETHER)], CLIENTS)
        together.append(rate)
        for text, reply in list(replies.items())[:8]:
            own.append((await _ask(client, text))[1].choices[0].message.content == reply.choices[0].message.content)
        for text in (next(texts) for _ in range(ALONE)):
            seconds = []
            for prompt in (None, "none"):  # the second is the request's own cost, without the policy
                started, body = (
                    time.perf_counter(),
                    {"messages": [{"role": "user", "content": text}], "parl": {"prompt": prompt}},
                )
                decision = await client.post("/prompt", cast_to=object, body=body)
                seconds.append((time.perf_counter() - started, decision))
            chosen.append(seconds[0][0] - seconds[1][0])
            forced.append((await _ask(client, text, seconds[0][1]["prompt"]))[0])  # type: ignore[index]
    return {
        "replies_per_s": {"one_client": median(alone), f"{CLIENTS}_clients": median(together)},
        "throughput_ratio": median(together) / median(alone),
        "share_equal_to_the_reply_alone": fmean(own),
        "reply_ms": 1000 * fmean(forced),
        "choosing_ms": 1000 * fmean(chosen),
        "choosing_share": fmean(chosen) / fmean(forced),
    }


def measure() -> None:
    serve = [sys.executable, "-m", "parl.serve", "--run-dir", str(paths.SHIPPED_AGENT), "--port", "0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(found[0] for line in server.stderr or () if (found := re.search(r"http://[\d.:]+", line)))
            print(json.dumps(asyncio.run(_measure(f"{url}/v1")), indent=2))
        finally:
            server.terminate()


if __name__ == "__main__":
    with command():
        tyro.cli(measure, description=__doc__)
