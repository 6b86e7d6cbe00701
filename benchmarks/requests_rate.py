"""Time whole client processes against a server with no model: slotbench, lm-eval and Inspect.

    SLOTBENCH_DATA=FOLDER python benchmarks/requests_rate.py [PART...]

slotbench reads SNIPS, retrieves, stores, scores and writes its report.
The peers get its prompts ready made.
"""

import json
import os
import pty
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, build_opener

import click
from harness import CLIENT, hardware, peer, timed, write_corpus

from slotbench.client import Recipe, load_corpus
from slotbench.client.retrieval.split import EvaluationSplit
from slotbench.client.systems.prompt.messages import Prompter
from slotbench.grammars import FORMATS
from slotbench.server.registry import free_port

CONCURRENCY = 256
SNIPS = ("--data", "snips", "--split", "train")
COPY = ("--baselines", "copy")
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "OPENAI_API_KEY": "none",
    "NO_PROXY": "127.0.0.1",
}
LM_EVAL_TASK = """
task: slots
dataset_path: json
dataset_kwargs: {data_files: {test: prompts.jsonl}}
test_split: test
output_type: generate_until
doc_to_text: prompt
doc_to_target: target
generation_kwargs: {until: [], max_gen_toks: 512, temperature: 0}
metric_list: [{metric: exact_match}]
"""
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import exact

@task
def slots():
    return Task(dataset=json_dataset("prompts.jsonl"), scorer=exact())
"""


@contextmanager
def instant_server(delay=0):
    """Yields its URL, and a function that gives what it has seen since the last call."""
    root = f"http://127.0.0.1:{(port := free_port('127.0.0.1', None))}"
    command = [sys.executable, Path(__file__).with_name("instant_server.py"), str(port), str(delay)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONUNBUFFERED": "1"}
    ) as server:
        server.stdout.readline()
        try:
            yield f"{root}/v1", lambda: json.load(build_opener(ProxyHandler({})).open(f"{root}/stats"))
        finally:
            server.kill()


def ours(url, sentences, *flags, **options):
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as home:
        # An empty home, so that no run finds the CRF that an earlier one trained.
        options["env"] = options.get("env", os.environ) | {"SLOTBENCH_HOME": home}
        return timed(CLIENT, "evaluate", *flags, "--limit", sentences, "--url", url, "--out", out, **options)


def rate(name, timing, seen):
    per_second = seen["requests"] / timing.seconds
    click.echo(
        f"{name}: {seen['requests']:,} requests of {seen['bytes']:,} bytes; {timing}; {per_second:,.0f}/s"
    )
    return per_second


def write_prompts(path, sentences):
    target = EvaluationSplit(load_corpus("snips"), "train", 0, sentences)
    with path.open("w") as file:
        for name in ("json", "kv", "xml"):
            prompter = Prompter(Recipe(format=name), FORMATS[name], target.pool.labels, "slots")
            for sentence in map(target.sentences.__getitem__, target.sample):
                [turns] = prompter.prompts(sentence.text, target.pool.examples(sentence.text, Recipe()))
                joined, [answer] = "\n".join(turn["content"] for turn in turns), prompter.answers(sentence)
                print(json.dumps({"input": turns, "prompt": joined, "target": answer}), file=file)


def lm_eval(url, folder):
    (folder / "slots.yaml").write_text(LM_EVAL_TASK)
    model = f"model=instant,base_url={url}/chat/completions,num_concurrent={CONCURRENCY}"
    command = ["--model", "local-chat-completions", "--model_args", model, "--apply_chat_template"]
    command += ["--include_path", ".", "--tasks", "slots", "--log_samples", "--output_path", "out"]
    program = peer("lm-eval", "lm-eval[api]==0.4.13") / "lm_eval"
    return timed(program, *command, cwd=folder, env=os.environ | OFFLINE | {"HF_HOME": str(folder)})


def inspect(url, folder):
    (folder / "slots.py").write_text(INSPECT_TASK)
    command = ["eval", "slots.py", "--model", "openai-api/openai/instant", "--model-base-url", url]
    command += ["--max-connections", CONCURRENCY, "--display", "none", "--no-log-realtime"]
    program = peer("inspect", "inspect-ai==0.3.298", "openai") / "inspect"
    return timed(program, *command, cwd=folder, env=os.environ | OFFLINE)


def against(name, run, sentences):
    with instant_server() as (url, seen), tempfile.TemporaryDirectory() as folder:
        write_prompts(Path(folder, "prompts.jsonl"), sentences)
        theirs = rate(name, run(url, Path(folder)), seen())
        for title, flags in (("slotbench, --baselines copy", COPY), ("slotbench, default baselines", ())):
            click.echo(f"Ratio: {rate(title, ours(url, sentences, *SNIPS, *flags), seen()) / theirs:.1f}")


def cpu():
    """The CPU time of a whole run, and of each request that it has beyond a short run's."""
    runs = defaultdict(list)
    with instant_server() as (url, seen):
        for _, sentences in product(range(3), (100, 4200)):
            timing = ours(url, sentences, *SNIPS, *COPY)
            runs[sentences].append((timing.cpu_seconds, timing.seconds, seen()["requests"]))
    (least, _, few), (most, wall, many) = (map(median, zip(*runs[n], strict=True)) for n in (100, 4200))
    click.echo(
        f"{wall:.2f} s, {most:.2f} s of CPU, {1000 * most / many:.3f} ms a request, "
        f"{1000 * (most - least) / (many - few):.3f} ms for each further one"
    )


def slots():
    def drain():
        with suppress(OSError):
            while os.read(reader, 65536):
                pass

    # A terminal, so that the progress bar is drawn.
    reader, terminal = pty.openpty()
    threading.Thread(target=drain, daemon=True).start()
    with instant_server(0.2) as (url, seen):
        for title, cores in (("", nullcontext(None)), (", on half of one core", half_a_core())):
            with cores as pin:
                ours(
                    url,
                    4200,
                    *SNIPS,
                    *COPY,
                    stderr=terminal,
                    env=os.environ | {"TERM": "xterm"},
                    preexec_fn=pin,
                )
            click.echo(f"Slots kept busy with 200 ms replies{title}: {seen()['in_flight'] / CONCURRENCY:.1%}")


@contextmanager
def half_a_core():
    """Stands in for a slower processor. Yields what pins a process to the core that a busy loop has."""
    pin = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])
    with subprocess.Popen([sys.executable, "-c", "while True: pass"], preexec_fn=pin) as rival:
        try:
            yield pin
        finally:
            rival.kill()


def scaling():
    with instant_server() as (url, seen), tempfile.TemporaryDirectory() as folder:
        corpus = write_corpus(Path(folder, "corpus"), train=13_000, dev=10, test=42_000)
        for sentences in (4200, 42_000):
            rate("slotbench", ours(url, sentences, "--data", corpus, *COPY), seen())


def help_time():
    click.echo(f"client --help: {median(timed(CLIENT, '--help').seconds for _ in range(9)):.2f} s")


PARTS = {
    "lm-eval": partial(against, "lm-eval", lm_eval, 4200),
    "inspect": partial(against, "Inspect", inspect, 700),
    "cpu": cpu,
    "slots": slots,
    "scaling": scaling,
    "help": help_time,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts):
    click.echo(hardware())
    for name in parts or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main()
