import getpass
import re
import socket
from pathlib import Path

import pytest

from slotbench.client import Model
from slotbench.client.workflows.check import anonymous
from slotbench.grammars import FORMATS


@pytest.fixture
def check(client, scripted, monkeypatch):
    monkeypatch.setattr("slotbench.client.workflows.check._SECONDS_TIMED", 0)
    few = {name: FORMATS[name] for name in ("json", "value-first", "template")}
    monkeypatch.setattr("slotbench.client.workflows.check.FORMATS", few)
    return lambda *words, **options: client("check", "--url", scripted.url, *words, **options)


def failed(result):
    return {step["name"]: step["detail"] for step in result.json["models"][0]["steps"] if not step["passed"]}


def test_a_sound_server_passes_each_step_and_nothing_is_left(check, scripted):
    lines = [line.split() for line in check().stdout.splitlines() if re.match("  [^ ]", line)]
    steps = ("launch", "short", "grammar", "grounded", "guided", "throughput")
    assert [line[:2] for line in lines] == [["ok", step] for step in steps]
    assert [line[line.index("formats,") - 1] for line in lines[2:5]] == ["2", "2", "2"]
    assert any("ebnf" in body for body in scripted.asked)
    assert list(Path().iterdir()) == []


def test_each_decodings_throughput_stands_beside_free_decodings(check, scripted):
    lines = check("--json").json["models"][0]["steps"][-1]["detail"].splitlines()
    assert re.match(r"free: 3 requests at [\d,.]+/s", lines[0])
    for line, decoding in zip(lines[1:3], ("grammar", "grounded"), strict=True):
        assert re.match(rf"{decoding} \([\d.]+ times as fast as free\): 3 requests at", line)
    assert lines[3].startswith("guided")
    timed = [str(body["messages"]) for body in scripted.asked[-9:]]
    assert len(set(timed)) == len(timed)


def test_noise_and_broken_grammars_are_named(check, scripted):
    scripted.script = lambda body: "\n<<< {{{ !!!"
    found = failed(check("--json", exit_code=1))
    assert list(found) == ["short run", "grammar", "grounded", "guided"]
    assert "A working model scores more" in found["short run"]
    assert "json got '\\n<<<" in found["grammar"]


def test_a_model_that_cannot_start_fails_alone_and_tells_nothing_of_its_user(
    client, scripted, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    scripted.on_probe = lambda body: scripted.error(400, f"sk-0123456789 of ada in {tmp_path}/x")
    Path("two.toml").write_text(f'[[models]]\nname = "{tmp_path}/mine"\n[[models]]\nurl = "{scripted.url}"')
    summary = client("check", "--config", "two.toml", exit_code=1).stdout
    assert summary.count("FAILED launch") == 2
    assert "~/mine is neither a folder" in summary
    assert "[hidden] of [user] in ~/x" in summary


def test_what_is_hidden(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789")
    monkeypatch.setattr(getpass, "getuser", lambda: "ada")
    monkeypatch.setattr(socket, "gethostname", lambda: "node7.example.org")
    model = Model(url="https://llm.example.org/v1?key=in-the-query", headers={"X-Key": "in-a-header"})
    expected = {
        "/home/ada/.cache /scratch/ada/m inductor_ada": "~/.cache /scratch/[user]/m inductor_[user]",
        "adapter for Canada": "adapter for Canada",
        "node7 node7.example.org llm.example.org": "[host] [host] [server]",
        "hf_0123456789 in-the-query in-a-header": "[hidden] [hidden] [hidden]",
        "pip looks in https://me:pw@example.org/": "pip looks in https://[hidden]@example.org/",
    }
    assert {text: anonymous(text, model) for text in expected} == expected
