"""Prompts a second from the local engine and from `transformers serve`, each started cold.

    SLOTBENCH_DATA=FOLDER python benchmarks/engine.py

Both get the same distinct dev prompts, written by the client's own code: `kv`, 10 BM25 examples, greedy.
"""

import asyncio
import os
import platform
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import aiohttp
import click
import psutil
import torch

from slotbench.client.corpora import load_corpus
from slotbench.client.prompts import Prompter
from slotbench.client.recipe import Recipe
from slotbench.client.retrieval import Pool
from slotbench.client.sampling import seeded_order
from slotbench.grammars import FORMATS, grounded_grammar, syntax_grammar
from slotbench.server.engine.cpu import has_fast_bfloat16

PEER_ENVIRONMENT = Path(__file__).resolve().parents[1] / ".cache" / "transformers-serve"
CONCURRENCY = 256


@dataclass(frozen=True)
class Result:
    rate: float
    usages: list[dict]

    def __str__(self) -> str:
        def mean(counts: Iterator[int]) -> str:
            return f"{sum(counts) / len(self.usages):.0f}"

        prompt = mean(usage["prompt_tokens"] for usage in self.usages)
        cached = mean(
            (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0 for usage in self.usages
        )
        reply = mean(usage["completion_tokens"] for usage in self.usages)
        return f"{self.rate:.2f} prompts/s; mean tokens: {prompt} prompt, {cached} cached, {reply} reply"


def request_bodies(data: str, count: int, model: str, decoding: str) -> list[dict]:
    corpus, recipe = load_corpus(data), Recipe()
    pool, layout = Pool(corpus.splits["train"]), FORMATS[recipe.format]
    prompter = Prompter(recipe, layout, pool.labels, corpus.task)
    texts = list(dict.fromkeys(sentence.text for sentence in corpus.splits["dev"]))
    bodies = []
    for row in seeded_order(len(texts), 0)[:count]:
        [messages] = prompter.prompts(texts[row], pool.examples(texts[row], recipe))
        body = {"model": model, "messages": messages, "temperature": 0, "max_tokens": recipe.max_tokens}
        if decoding == "grammar":
            body["regex"] = syntax_grammar(layout, pool.labels).regex
        elif decoding == "grounded":
            body["ebnf"] = grounded_grammar(layout, texts[row], pool.labels)
        bodies.append(body)
    return sorted(bodies, key=lambda body: [message["content"] for message in body["messages"]])


async def measure(url: str, bodies: list[dict]) -> Result:
    key = os.environ.get("OPENAI_API_KEY")
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=CONCURRENCY),
        timeout=aiohttp.ClientTimeout(),
        headers={"Authorization": f"Bearer {key}"} if key else None,
    ) as session:

        async def send(body: dict) -> dict:
            async with session.post(f"{url}/chat/completions", json=body) as response:
                if not response.ok:
                    raise click.ClickException(f"{url} answered {response.status}: {await response.text()}")
                return (await response.json())["usage"]

        # One short, unrelated request, so that lazy loading is not timed.
        await send(
            {"model": bodies[0]["model"], "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}
        )
        start = time.perf_counter()
        usages = await asyncio.gather(*map(send, bodies))
        return Result(len(bodies) / (time.perf_counter() - start), usages)


@contextmanager
def serving(name: str, command: list[str]) -> Iterator[str]:
    """Runs a server on a free port and yields its URL. Prints its peak memory at the end."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)], stdout=log, stderr=log
        )
        try:
            while not is_healthy(port):
                if server.poll() is not None:
                    log.seek(0)
                    raise click.ClickException(f"{name} did not start:\n{log.read()}")
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        except BaseException:
            server.kill()
            raise
        server.kill()
        peak = os.wait4(server.pid, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(f"{name}: peak resident memory {peak / 1e9:.2f} GB", flush=True)


def is_healthy(port: int) -> bool:
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False


def run(name: str, command: list[str], bodies: list[dict]) -> float:
    with serving(name, command) as url:
        result = asyncio.run(measure(url, bodies))
        print(f"{name}: {result}", flush=True)
    return result.rate


def installed_peer(environment: Path) -> Path:
    """The peer gets the releases of torch and transformers that the engine runs on."""
    program = environment / "bin" / "transformers"
    if not program.exists():
        packages = [
            f"transformers[serving]=={version('transformers')}",
            f"torch=={torch.__version__.split('+')[0]}",
        ]
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run(
            [environment / "bin" / "pip", "install", "--quiet", "--no-compile", *packages], check=True
        )
    return program


def hardware() -> str:
    processor = torch.cpu.get_capabilities().get("cpu_name", platform.machine())
    return (
        f"{processor}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}; torch {torch.__version__}, transformers {version('transformers')}"
    )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
@click.option("--data", default="snips")
@click.option("--prompts", type=click.IntRange(min=1), default=96)
@click.option(
    "--decoding",
    type=click.Choice(["free", "grammar", "grounded"]),
    default="free",
    help="The peer runs only with free.",
)
@click.option("--url", help="Measure this server, ending in /v1, and start none.")
@click.option("--peer/--no-peer", default=True)
@click.option("--peer-env", type=Path, default=PEER_ENVIRONMENT, help="Made if it is missing.")
@click.option("--peer-batching", is_flag=True, help="Give the peer --continuous-batching.")
def main(
    model: str,
    data: str,
    prompts: int,
    decoding: str,
    url: str | None,
    peer: bool,
    peer_env: Path,
    peer_batching: bool,
) -> None:
    bodies = request_bodies(data, prompts, model, decoding)
    print(f"{model}, {len(bodies)} {data} dev prompts, {decoding}\nThis machine: {hardware()}", flush=True)
    if url:
        print(f"{url}: {asyncio.run(measure(url.rstrip('/'), bodies))}")
        return
    settings = ["--device", "cpu", "--dtype", "bfloat16" if has_fast_bfloat16() else "float32"]
    ours = run("local engine", [sys.executable, "-m", "slotbench.server.engine", model, *settings], bodies)
    if peer and decoding == "free":
        command = [str(installed_peer(peer_env)), "serve", model, *settings]
        theirs = run("transformers serve", command + ["--continuous-batching"] * peer_batching, bodies)
        print(f"Ratio: {ours / theirs:.1f}")


if __name__ == "__main__":
    main()
