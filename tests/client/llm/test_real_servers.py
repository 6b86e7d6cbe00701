"""The client against real engines on loopback."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
import regex
from transformers import AutoTokenizer

from slotbench.client import load_results
from slotbench.grammars import FORMATS, syntax_grammar
from slotbench.server.training.lora import ChatEncoder
from slotbench.server.training.settings import Pair

ROOT = Path(__file__).resolve().parents[3]
SGLANG = ROOT / ".cache/sglang"
needs_sglang = pytest.mark.skipif(not (SGLANG / "installed.lock").exists(), reason="run .ci/sglang/install")
FEW = ("--shots", 2, "--max-tokens", 60, "--out", "run", "--json")


def assert_held_to_their_grammars(report):
    results = load_results("run")
    assert results.predictions["truncated"].mean() < 0.25
    for cell in report["cells"]:
        replies = results.predictions.filter(cell=cell["id"])
        assert cell["rejected"] == 0
        assert len(replies)
        if cell["decoding"] != "free":
            assert (replies["valid"] | replies["truncated"]).all(), replies["reply"].to_list()
            # No grammar for a corpus can keep a small model from rambling up to the limit.
            grammar = syntax_grammar(
                FORMATS[cell["format"]], results.cells.filter(id=cell["id"])["labels"][0].to_list()
            )
            for reply in replies.filter("truncated")["reply"]:
                assert regex.fullmatch(grammar.regex, reply, partial=True), reply
            assert cell["errors"]["unknown_label"] == 0
        if cell["decoding"] in ("grounded", "guided"):
            assert cell["errors"]["not_in_sentence"] == 0
    assert max(cell["micro_f1"] for cell in report["cells"]) > 0


def test_serve_sh_and_then_a_bare_evaluate(serve_sh, client, small_model):
    url = serve_sh(small_model, "--port", 0).stdout.readline().strip()
    result = client("evaluate", "--limit", 4, "--decoding", "free,grammar,grounded", "--preset", "best", *FEW)
    assert f"Using {small_model} at {url}" in result.stderr
    assert len(result.json["cells"]) == 10
    assert_held_to_their_grammars(result.json)
    text = "Call Ana Rodríguez at 7:30"
    labelled = json.loads(client("extract", "--data", "demo", "--preset", "best", stdin=text).stdout)
    assert [text[span["start"] : span["end"]] for span in labelled["spans"]] == ["Ana Rodríguez", "7:30"]


def test_a_server_that_the_client_started_dies_with_it(client_process, tiny_t5, eventually, survivors):
    process = client_process("evaluate", "--model", tiny_t5, "--formats", "template", "--shots", 0)
    owner = psutil.Process(process.pid)
    eventually(lambda: any("slotbench.server.engine" in each.cmdline()[:4] for each in owner.children(True)))
    descendants = owner.children(recursive=True)
    process.kill()
    assert eventually(lambda: not survivors(descendants))


@needs_sglang
def test_the_real_sglang(client, demo):
    command = [ROOT / ".ci/sglang/serve", "0"]
    with (
        Path("sglang.log").open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            url = server.stdout.readline().strip()
            flags = ("--limit", 2, "--decoding", "free,grammar,grounded", "--preset", "best")
            result = client("evaluate", "--url", url, *flags, *FEW)
            flags = ("--formats", "inline,bio,prose,json-records", "--decoding", "grammar,grounded,guided")
            # So low a threshold leaves the model a choice.
            more = client("evaluate", "--url", url, *flags, "--guide-threshold", 0.001, "--limit", 1, *FEW)
            flags = ("--intents", "--formats", "kv,json", "--decoding", "grammar,grounded", "--limit", 1)
            client("evaluate", "--url", url, *flags, "--baselines", "none", *FEW, "--out", "intents")
        finally:
            server.terminate()
    assert len(result.json["cells"]) == 10
    assert all("engine:sglang" in cell["signature"] for cell in result.json["cells"])
    # serve.sh's plugin is at work: both backends have served, and nothing has been flushed.
    [model] = json.loads(Path("run/record.json").read_text())["models"].values()
    assert model["identity"]["grammar_backend"] == "xgrammar+llguidance"
    assert "Cache flushed" not in Path("sglang.log").read_text()
    assert_held_to_their_grammars(result.json)
    assert [cell["completion_tokens"] > 0 for cell in more.json["cells"]] == [True] * 12
    assert_held_to_their_grammars(more.json)
    known = {each.intent for each in demo.splits["train"]}
    assert [each in known for each in load_results("intents").predictions["intent"]] == [True] * 4


@needs_sglang
def test_an_adapter_on_the_real_sglang(client, tuned_chat_model):
    command, variables = [ROOT / ".ci/sglang/serve", "0"], os.environ | {"MODEL": tuned_chat_model}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=variables, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            flags = ("--data", "trips", "--decoding", "free,grammar,grounded", "--baselines", "none")
            cells = client("evaluate", "--url", url, *flags, *FEW).json["cells"]
            assert list(Path("home/merged").glob("*/model.safetensors"))
        finally:
            server.terminate()
    assert [(cell["format"], cell["micro_f1"] > 80) for cell in cells] == [("value-first", True)] * 3
    assert all("engine:sglang" in cell["signature"] and cell["sentences"] < 20 for cell in cells)
    assert not list(Path("home/merged").glob("*/*"))
    # SGLang's prompts have the length of those that the model was trained on.
    chat = ChatEncoder.of(AutoTokenizer.from_pretrained(tuned_chat_model), "tuned")
    results = load_results("run")
    asked = results.predictions.join(results.sentences, on="sentence").select("text", "prompt_tokens")
    assert all(len(chat.encode(Pair(text, "")).source) == tokens for text, tokens in asked.rows())


@needs_sglang
def test_the_real_router_carries_on_when_a_worker_is_killed(
    serve_sh, client, client_process, tiny_t5, eventually, survivors, monkeypatch
):
    key = "router-key-0123456789"
    monkeypatch.setenv("SLOTBENCH_ROUTER_ENV", str(SGLANG))
    monkeypatch.setenv("SLOTBENCH_API_KEY", key)
    head = serve_sh(tiny_t5, "--port", 0, "--replicas", 2)
    url = head.stdout.readline().strip()
    processes = psutil.Process(head.pid).children(recursive=True)
    engines = [each for each in processes if "slotbench.server.engine" in each.cmdline()[:4]]
    assert len(engines) == 2
    assert not any(key in " ".join(each.cmdline()) for each in processes)

    flags = (
        "--formats",
        "template",
        "--decoding",
        "grounded",
        "--shots",
        0,
        "--max-tokens",
        8,
        "--out",
        "run",
    )
    # The model's context is so short that it refuses some of these, which must not count against a worker.
    Path("short.txt").write_text("word " * 38)
    flags += ("--template", "short.txt")
    idle = sum(each.cpu_times().user for each in engines)
    running = client_process("evaluate", *flags, "--concurrency", 8, "--json")
    eventually(lambda: sum(each.cpu_times().user for each in engines) > idle + 0.5)
    os.kill(engines[0].pid, signal.SIGKILL)
    assert running.poll() is None
    report = json.loads(running.communicate(timeout=120)[0])
    assert (report["complete"], report["usage"][0]["requests"]) == (True, 450)
    assert 0 < report["cells"][0]["rejected"] < 50
    assert "engine:local|weight_version:folder-" in report["cells"][0]["signature"]

    joined = serve_sh(tiny_t5, "--join", url)
    assert joined.stdout.readline().strip() == url
    os.kill(engines[1].pid, signal.SIGKILL)
    assert client("evaluate", *flags, "--split", "dev", "--limit", 3, "--json").json["complete"]
    head.terminate()
    assert eventually(lambda: not survivors(processes))
    assert key not in head.stderr.read()
