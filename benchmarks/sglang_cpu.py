"""What a request costs the host CPU of the real SGLang, by format and decoding.

A GPU cannot speed up grammar compilation and token masks. To show their cost, the model here has one layer
of width 64 and random weights, and a plugin makes it write each sentence's gold reply. The requests are those
of `client evaluate`. Run `.ci/sglang/install` first.
"""

import asyncio
import itertools
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import aiohttp
import click
import psutil
from aiohttp import web
from harness import CLIENT, hardware
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from slotbench.client import load_corpus
from slotbench.grammars import FORMATS
from slotbench.grammars.template import in_words
from slotbench.server.sglang.environment import plugin_path

ROOT = Path(__file__).resolve().parents[1]
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# SmolLM3 has Llama 3's vocabulary.
VOCABULARIES = {"49k": SMALL_MODEL, "128k": "HuggingFaceTB/SmolLM3-3B"}
END_TOKEN = "<|im_end|>"
CONCURRENCY = 256

server_option = click.option(
    "--server",
    "backend",
    type=click.Choice(["serve.sh", "xgrammar", "llguidance"]),
    default="serve.sh",
    help="serve.sh's defaults, or SGLang without our plugin and with this grammar backend.",
)
vocabulary_option = click.option("--vocabulary", type=click.Choice(VOCABULARIES), default="128k")


@click.group(help=__doc__)
def main():
    click.echo(hardware())


@main.command()
@server_option
@vocabulary_option
@click.option("--data", default="snips,atis")
@click.option("--formats", default=",".join(FORMATS))
@click.option("--decoding", default="grammar,grounded,guided")
@click.option("--requests", "count", default=48, help="For each format and decoding.")
@click.option("--rounds", default=1, help="The median is reported.")
def cost(backend, vocabulary, data, formats, decoding, count, rounds):
    """Milliseconds of CPU for each request, in all of the server's processes."""
    with sglang(backend, vocabulary) as server:
        for corpus in data.split(","):
            cells = asyncio.run(cells_of(server, corpus, formats.split(","), decoding.split(","), count))
            for format, by_decoding in cells.items():
                costs = defaultdict(list)
                for _ in range(rounds):
                    for name, bodies in by_decoding.items():
                        costs[name].append(asyncio.run(server.measure(bodies)))
                report(corpus, format, costs)


@main.command()
@server_option
@vocabulary_option
@click.option("--data", default="conll2003")
@click.option("--formats", default="kv,xml")
@click.option(
    "--sentences", default=11_200, help="Of train. CoNLL-2003 then has over 20,000 distinct requests."
)
@click.option("--every", default=2000, help="Requests between measurements.")
def memory(backend, vocabulary, data, formats, sentences, every):
    """The server's memory while `client evaluate` sends it a new grounded grammar with each request."""
    with sglang(backend, vocabulary) as server:
        asyncio.run(watch_memory(server, data, formats, sentences, every))


@dataclass
class Cost:
    milliseconds: float
    on_host: float
    """The milliseconds outside the forward pass, applying the masks and sampling, which a GPU would do."""
    tokens: float
    exact: float
    """The share of replies that are the gold reply. A guided grammar may rule that one out."""


@dataclass
class Server:
    url: str
    process: psutil.Process
    tokenizer: Tokenizer
    flushes: int = 0

    def cpu_seconds(self):
        return sum(sum(each.cpu_times()[:2]) for each in self.process.children(recursive=True))

    def gigabytes(self):
        return sum(each.memory_info().rss for each in self.process.children(recursive=True)) / 1e9

    def replaying(self, body, reply):
        tokens = self.tokenizer.encode(reply + END_TOKEN, add_special_tokens=False).ids
        return body | {"custom_params": {"replay": tokens}}

    async def measure(self, requests):
        """The first request is left out. It compiles the grammar that the others share, if there is one."""
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=CONCURRENCY)) as session:

            async def send(body, gold):
                async with session.post(
                    f"{self.url}/v1/chat/completions", json=self.replaying(body, gold)
                ) as got:
                    if got.status != 200:
                        raise click.ClickException(await got.text())
                    reply = await got.json()
                return reply["usage"]["completion_tokens"], reply["choices"][0]["message"]["content"] == gold

            async def device_seconds():
                async with session.get(f"{self.url}/server_info") as got:
                    return (await got.json())["internal_states"][0]["device_seconds"]

            # So that no decoding finds its prompts or grammars cached by the one before.
            await session.post(f"{self.url}/flush_cache", params={"timeout": 30}, raise_for_status=True)
            await send(*requests[0])
            on_device, before = await device_seconds(), self.cpu_seconds()
            tokens, exact = zip(*await asyncio.gather(*(send(*each) for each in requests[1:])), strict=True)
            seconds = self.cpu_seconds() - before
            on_device = await device_seconds() - on_device
        milliseconds, on_host = (1000 * each / len(tokens) for each in (seconds, seconds - on_device))
        return Cost(milliseconds, on_host, statistics.mean(tokens), statistics.mean(exact))


@contextmanager
def sglang(backend, vocabulary):
    model = tiny_model(vocabulary)
    with plugin_path(Path(__file__).with_name("replay_plugin.py")) as python_path:
        variables = {
            "MODEL": str(model),
            "PYTHONPATH": python_path,
            "ENGINE_FLAGS": "--max-total-tokens 400000",
        }
        command = [ROOT / ".ci/sglang/serve", "0", "--context-length", "4096"]
        if backend != "serve.sh":
            variables["SGLANG_PLUGINS"] = "slotbench_replay_plugin"
            command += ["--grammar-backend", backend]
        log = model / "server.log"
        with (
            log.open("w") as output,
            subprocess.Popen(
                command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=output
            ) as process,
        ):
            try:
                if not (url := process.stdout.readline().decode().strip().removesuffix("/v1")):
                    raise click.ClickException(f"SGLang did not start. See {log}.")
                yield Server(
                    url, psutil.Process(process.pid), Tokenizer.from_file(str(model / "tokenizer.json"))
                )
            finally:
                process.terminate()


def tiny_model(vocabulary):
    folder = ROOT / ".cache" / f"tiny-{vocabulary}"
    if not (folder / "model.safetensors").exists():
        from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

        tokenizer = PreTrainedTokenizerFast(
            tokenizer_file=hf_hub_download(VOCABULARIES[vocabulary], "tokenizer.json"),
            eos_token=END_TOKEN,
            chat_template=AutoTokenizer.from_pretrained(SMALL_MODEL).chat_template,
        )
        tokenizer.save_pretrained(folder)
        sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
        sizes["max_position_embeddings"] = 4096
        config = LlamaConfig(**sizes, vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id)
        LlamaForCausalLM(config).save_pretrained(folder)
    return folder


@cache
def sentences_of(corpus):
    return {each.text: each for split in load_corpus(corpus).splits.values() for each in split}


def gold_reply(corpus, body):
    """The request's format, its question, and the right reply. None for one of the client's probes."""
    system, question = body["messages"][0]["content"], body["messages"][-1]["content"]
    format = next((each for each in FORMATS.values() if each.instruction in system), None)
    if format is None:
        return None
    text, asked = question, None
    if format.per_label:
        text, _, asked = (
            question.removeprefix("In the sentence, ").removesuffix(" entities are").rpartition(", the ")
        )
    spans = sentences_of(corpus)[text].spans
    spans = [(each.start, each.end, each.label) for each in spans if asked in (None, in_words(each.label))]
    return format.name, question, format.write(text, spans)


async def evaluate_through(server, complete, *flags):
    """Runs `client evaluate` against the server, except that `complete` answers the chat completions."""
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:

        async def forward(request, body=None):
            async with session.request(request.method, server.url + request.path, json=body) as got:
                return web.Response(status=got.status, body=await got.read(), content_type="application/json")

        async def handle(request):
            if request.path.endswith("/completions"):
                return await complete(await request.json(), lambda body: forward(request, body))
            server.flushes += request.path == "/flush_cache"
            return await forward(request)

        app = web.Application(client_max_size=2**24)
        app.router.add_route("*", "/{path:.*}", handle)
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
        with tempfile.TemporaryDirectory() as folder:
            where = ("--url", f"http://127.0.0.1:{runner.addresses[0][1]}/v1", "--out", folder)
            command = [str(CLIENT), "evaluate", *where, "--baselines", "copy", *map(str, flags)]
            process = await asyncio.create_subprocess_exec(
                *command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
            )
            _, errors = await process.communicate()
        await runner.cleanup()
    if process.returncode:
        raise click.ClickException(errors.decode())


async def cells_of(server, corpus, formats, decodings, count):
    """The requests and gold replies of each format and decoding. All decodings get the same prompts."""
    captured = defaultdict(lambda: defaultdict(dict))

    async def capture(decoding, names, limit):
        async def complete(body, forward):
            if (gold := gold_reply(corpus, body)) is None:
                return await forward(body | {"max_tokens": 8})
            captured[gold[0]][decoding][gold[1]] = body, gold[2]
            return web.json_response(
                {"choices": [{"message": {"content": gold[2]}, "finish_reason": "stop"}]}
            )

        if names:
            flags = ["--data", corpus, "--formats", ",".join(names), "--decoding", decoding, "--limit", limit]
            # So low a threshold leaves the model a choice in most sentences, in the largest grammars.
            await evaluate_through(server, complete, *flags, "--guide-threshold", 0.001)

    for decoding in ("free", *decodings):
        names = [name for name in formats if decoding in FORMATS[name].decodings]
        await capture(decoding, [name for name in names if not FORMATS[name].per_label], 2 * count)
        await capture(decoding, [name for name in names if FORMATS[name].per_label], 4)

    cells = {}
    for format in formats:
        # In an order of no meaning, since the client sorts its prompts.
        common = sorted(
            set.intersection(*map(set, captured[format].values())), key=lambda text: text[::-1][15:]
        )
        cells[format] = {
            name: [own[each] for each in common[: count + 1]] for name, own in captured[format].items()
        }
        if FORMATS[format].schema_variant:
            cells[format]["schema"] = with_schema(corpus, format, cells[format]["free"])
    return cells


def with_schema(corpus, format, requests):
    """What a user would send without slotbench: a JSON schema for the same replies."""
    labels = sorted({span.label for each in sentences_of(corpus).values() for span in each.spans})
    schema = FORMATS[format].schema_variant.schema(labels)["properties"]["mentions"]
    constraint = {
        "response_format": {"type": "json_schema", "json_schema": {"name": "list", "schema": schema}}
    }
    return [(body | constraint, gold) for body, gold in requests]


def report(corpus, format, costs):
    def medians(own):
        return [
            statistics.median(getattr(each, name) for each in own) for name in ("milliseconds", "on_host")
        ]

    free, free_on_host = medians(costs["free"])
    for decoding, own in costs.items():
        milliseconds, on_host = medians(own)
        click.echo(
            f"{corpus:6} {format:13} {decoding:9} {milliseconds:7.1f} ms {milliseconds / free:5.2f} x free;"
            f" on the host {on_host:7.1f} ms {on_host / free_on_host:5.2f} x free;"
            f" {own[0].tokens:5.1f} reply tokens, {own[0].exact:4.0%} gold"
        )


async def watch_memory(server, corpus, formats, sentences, every):
    answered, began = itertools.count(1), time.monotonic()

    async def complete(body, forward):
        if (gold := gold_reply(corpus, body)) is None:
            return await forward(body | {"max_tokens": 8})
        response = await forward(server.replaying(body, gold[2]))
        if (requests := next(answered)) % every == 0:
            click.echo(
                f"{requests:6,} requests, {server.gigabytes():.2f} GB, "
                f"{server.flushes} flushes, {time.monotonic() - began:.0f} s"
            )
        return response

    # No examples, since a long prompt adds time and no grammar.
    flags = ("--data", corpus, "--split", "train", "--limit", sentences, "--shots", 0)
    await evaluate_through(server, complete, *flags, "--formats", formats, "--decoding", "grounded")


if __name__ == "__main__":
    main()
