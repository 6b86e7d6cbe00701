"""Prompts a second from the local engine and its peers, each started cold.

    SLOTBENCH_DATA=FOLDER python benchmarks/engine.py

All get the same distinct dev prompts, written by the client's own code: `kv`, 10 BM25 examples, greedy.
"""

import asyncio
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import timeit
import urllib.request
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median

import aiohttp
import click
import torch
from harness import PEERS, hardware, peak_gigabytes, peer
from transformers import AutoConfig, AutoModel

from slotbench.client.config.recipe import Recipe
from slotbench.client.corpora import load_corpus
from slotbench.client.examples.pool import Pool
from slotbench.client.examples.sampling import seeded_order
from slotbench.client.systems.prompted.prompts import Prompter
from slotbench.grammars import FORMATS, grounded_grammar, syntax_grammar
from slotbench.server.engine.cpu import has_fast_bfloat16

CONCURRENCY = 256
TORCH = f"torch=={torch.__version__.split('+')[0]}"
DTYPE = "bfloat16" if has_fast_bfloat16() else "float32"


@dataclass(frozen=True)
class Result:
    rate: float
    usages: list[dict]

    def __str__(self) -> str:
        def mean(counts: Iterator[int]) -> str:
            return f"{sum(counts) / len(self.usages):.0f}"

        prompt = mean(usage["prompt_tokens"] for usage in self.usages)
        counts = [(usage.get("prompt_tokens_details") or {}).get("cached_tokens") for usage in self.usages]
        cached = "" if all(count is None for count in counts) else f"{mean(filter(None, counts))} cached, "
        reply = mean(usage["completion_tokens"] for usage in self.usages)
        return f"{self.rate:.2f} prompts/s; mean tokens: {prompt} prompt, {cached}{reply} reply"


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
        server.returncode, peak = peak_gigabytes(server.pid)
        print(f"{name}: peak resident memory {peak:.2f} GB", flush=True)


def is_healthy(port: int) -> bool:
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False


def run(name: str, command: list, bodies: list[dict]) -> Result:
    with serving(name, [*command, "--device", "cpu", "--dtype", DTYPE]) as url:
        result = asyncio.run(measure(url, bodies))
        print(f"{name}: {result}", flush=True)
    return result


def transformers_serve(model: str, bodies: list[dict], *flags: str) -> Result:
    """With the releases of torch and transformers that the engine runs on."""
    programs = peer("transformers", f"transformers[serving]=={version('transformers')}", TORCH)
    return run("transformers serve", [programs / "transformers", "serve", model, *flags], bodies)


def openvino(model: str, bodies: list[dict]) -> Result:
    """In its own process, with no HTTP. It does not tell how many tokens it found cached."""
    programs = peer("openvino", "openvino-genai", "optimum-intel[openvino]", TORCH)
    # The first two would report usage, and the last may be built for another torch.
    subprocess.run(
        [programs / "pip", "uninstall", "-qqy", "openvino-telemetry", "nncf", "torchvision"], check=True
    )
    exported = PEERS / f"openvino-{Path(model).name}"
    if not (exported / "openvino_detokenizer.xml").exists():
        export = ["export", "openvino", "--model", model, "--weight-format", "fp16", exported]
        subprocess.run([programs / "optimum-cli", *export, "--task", "text-generation-with-past"], check=True)
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(bodies, file)
        file.flush()
        script, cache = Path(__file__).with_name("openvino_peer.py"), "bf16" if DTYPE == "bfloat16" else "f32"
        output = subprocess.check_output([programs / "python", script, exported, file.name, cache])
    seconds, usages = json.loads(output.splitlines()[-1])
    print(f"OpenVINO GenAI: {(result := Result(len(bodies) / seconds, usages))}", flush=True)
    return result


PEER_RUNS = {
    "transformers": transformers_serve,
    "transformers-batching": lambda model, bodies: transformers_serve(model, bodies, "--continuous-batching"),
    "openvino": openvino,
}


def matmul_limit(model: str, usages: list[dict]) -> float:
    """Prompts a second, if the layers' products for uncached tokens were all the work."""
    config = AutoConfig.from_pretrained(model)
    with torch.device("meta"):
        weights = AutoModel.from_config(config).num_parameters(exclude_embeddings=True)
    shapes = (2048, config.hidden_size), (config.hidden_size, config.intermediate_size)
    left, right = (torch.randn(shape).to(getattr(torch, DTYPE)) for shape in shapes)
    seconds = median(timeit.repeat(lambda: left @ right, number=20, repeat=15)) / 20
    flops = 2 * len(left) * right.numel() / seconds
    tokens = sum(each["total_tokens"] - each["prompt_tokens_details"]["cached_tokens"] for each in usages)
    print(f"torch multiplies at {flops / 1e9:.0f} GFLOP/s")
    return flops / (2 * weights * tokens / len(usages))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
@click.option("--data", default="snips")
@click.option("--prompts", type=click.IntRange(min=1), default=96)
@click.option(
    "--decoding", "decodings", type=click.Choice(["grammar", "grounded"]), multiple=True, help="Beside free."
)
@click.option("--peer", "peers", type=click.Choice(list(PEER_RUNS)), multiple=True)
@click.option("--rounds", type=click.IntRange(min=1), default=3, help="Sides take turns, and medians count.")
@click.option("--url", help="Measure this server, ending in /v1, and start none.")
def main(
    model: str, data: str, prompts: int, decodings: list[str], peers: list[str], rounds: int, url: str | None
) -> None:
    bodies = request_bodies(data, prompts, model, "free")
    print(f"{model}, {len(bodies)} {data} dev prompts\nThis machine: {hardware()}, {DTYPE}", flush=True)
    if url:
        print(f"{url}: {asyncio.run(measure(url.rstrip('/'), bodies))}")
        return
    engine = [sys.executable, "-m", "slotbench.server.engine", model]
    rates = defaultdict(list)
    for _ in range(rounds):
        ours = run("local engine", engine, bodies)
        rates["free"].append(ours.rate)
        rates["matmul limit"].append(matmul_limit(model, ours.usages))
        for name in decodings:
            held = run(f"local engine, {name}", engine, request_bodies(data, prompts, model, name))
            rates[name].append(held.rate)
        for name in peers:
            rates[name].append(PEER_RUNS[name](model, bodies).rate)
    for name, own in rates.items():
        spread, ratio = f"{min(own):.2f} to {max(own):.2f}", median(rates["free"]) / median(own)
        print(f"{name}: {median(own):.2f} prompts/s ({spread}); free is {ratio:.2f} times that")


if __name__ == "__main__":
    main()
