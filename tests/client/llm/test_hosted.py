"""Hosted APIs and chat templates, as their documentation and their users' reports describe them."""

import json
import ssl
import subprocess
from pathlib import Path

import pytest
from aiohttp import web

from slotbench.client.llm.model import Endpoint
from slotbench.client.llm.responses import read_completion

KV = ("--formats", "kv", "--limit", 5, "--baselines", "none")
THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "city: Rome?"}]}
CALL = {"function": {"name": "mentions", "arguments": '{"city": "Oslo"}'}}


@pytest.mark.parametrize(
    ("message", "ending", "read"),
    [
        (
            {"content": [THOUGHT, {"type": "text", "text": "city: "}, {"type": "text", "text": "Oslo"}]},
            "stop",
            ("city: Oslo", "finished", "city: Rome?"),
        ),
        ({"content": None, "tool_calls": [CALL]}, "tool_calls", ('{"city": "Oslo"}', "finished", None)),
        ({"content": "a", "reasoning": "hm"}, "eos_token", ("a", "finished", "hm")),
        ({"content": "a"}, "model_length", ("a", "truncated", None)),
        ({"content": "a"}, "MAX_TOKENS", ("a", "truncated", None)),
        (None, "content_filter", ("", "filtered", None)),
        ({"content": None, "refusal": "No."}, "stop", ("No.", "filtered", None)),
    ],
)
def test_a_reply_in_any_shape(message, ending, read):
    [reply] = read_completion(
        json.dumps({"choices": [{"message": message, "finish_reason": ending}]}), 0
    ).replies
    assert (reply.text, reply.outcome, reply.reasoning) == read


def test_reasoning_that_only_the_total_counts_is_paid_for(evaluate, scripted):
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 1100}
    scripted.script = lambda body: scripted.completion("None", usage=usage)
    assert evaluate(*KV, "--prices", "0,1").json["cells"][0]["cost"] == pytest.approx(5 * 1000 / 1e6)


@pytest.mark.parametrize(("limit", "exit_code", "requests"), [("PerMinute", 0, 6), ("PerDay", 1, 1)])
def test_a_quota_for_the_minute_is_waited_for(evaluate, scripted, limit, exit_code, requests):
    details = [
        {"violations": [{"quotaId": f"GenerateRequests{limit}PerProjectPerModel"}]},
        {"retryDelay": "0.1s"},
    ]
    error = {"message": "You exceeded your current quota", "status": "RESOURCE_EXHAUSTED", "details": details}
    scripted.script = lambda body: (
        web.json_response([{"error": error}], status=429) if len(scripted.asked) == 1 else None
    )
    evaluate(*KV, "--concurrency", 1, exit_code=exit_code)
    assert len(scripted.asked) == requests


@pytest.mark.parametrize("status", [403, 200])
def test_one_flagged_text_is_no_bad_key(evaluate, scripted, status):
    flagged = web.json_response({"error": {"code": 403, "message": "Your input was flagged"}}, status=status)
    scripted.script = lambda body: flagged if len(scripted.asked) == 1 else None
    assert evaluate(*KV).json["cells"][0]["rejected"] == 1


def test_a_completion_decides_whether_an_unlisted_model_works(evaluate, scripted):
    scripted.owner = "openai"
    assert "does not list scripted:fast, but it answers" in evaluate(*KV, "--model", "scripted:fast").stderr
    scripted.on_probe = lambda body: scripted.error(404, "No such model")
    assert "No such model" in evaluate(*KV, "--model", "typo", exit_code=2).stderr


@pytest.mark.parametrize("status", [400, 500])
def test_a_system_turn_that_is_refused_in_any_words_is_folded(evaluate, scripted, status):
    scripted.on_probe = lambda body: (
        scripted.error(status, "roles must alternate") if len(body["messages"]) == 4 else "two"
    )
    assert evaluate(*KV, "--retries", 0).json["cells"][0]["micro_f1"] == 100
    assert {body["messages"][0]["role"] for body in scripted.asked} == {"user"}


def counting(scripted, kept):
    """A server that counts the words of the turns that it keeps."""

    def script(body):
        tokens = sum(len(turn["content"].split()) + 3 for turn in kept(body["messages"]))
        text = "two" if scripted.is_probe(body) else scripted.right_answer(body)
        return scripted.completion(text, usage={"prompt_tokens": tokens, "completion_tokens": 1})

    scripted.script = scripted.on_probe = script


@pytest.mark.parametrize(("dropped", "first"), [("system", "user"), (None, "system")])
def test_a_system_turn_that_the_template_drops_is_folded(evaluate, scripted, dropped, first):
    counting(scripted, lambda turns: [turn for turn in turns if turn["role"] != dropped])
    evaluate(*KV)
    assert [body["messages"][0]["role"] for body in scripted.asked] == [first] * 5


@pytest.mark.parametrize(("owner", "turns_kept"), [("library", 19), ("openai", 3)])
def test_a_prompt_that_is_cut_without_a_word_stops_the_run(evaluate, scripted, owner, turns_kept):
    scripted.owner = owner
    counting(scripted, lambda turns: [turns[0], *turns[1:][-turns_kept:]])
    result = evaluate(*KV, exit_code=1)
    assert ("cut a prompt" in result.stderr, result.json["cells"][0]["sentences"]) == (True, 0)
    assert evaluate(*KV, "--shots", 1).json["complete"]


def test_a_private_certificate_serves_the_handshake_and_the_requests(client, scripted, monkeypatch):
    subject = [
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-keyout",
        "key.pem",
        "-out",
        "cert.pem",
    ]
    subprocess.run(
        ["openssl", "req", "-x509", "-nodes", "-newkey", "ed25519", *subject], check=True, capture_output=True
    )
    scripted.stop()
    scripted.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    scripted.tls.load_cert_chain("cert.pem", "key.pem")
    scripted.start()
    words = ("evaluate", "--url", scripted.url.replace("http", "https"), *KV)
    assert "certificate" in client(*words, exit_code=2).stderr
    monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
    client(*words)


def test_a_proxy_carries_the_handshake_and_the_requests(client, scripted, monkeypatch):
    monkeypatch.setattr("slotbench.client.llm.model._LOOPBACK", ())
    for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("all_proxy", f"me:password@127.0.0.1:{scripted.port}")
    assert (
        "engine:sglang"
        in client("evaluate", "--url", scripted.url, *KV, "--json").json["cells"][0]["signature"]
    )
    assert all("Proxy-Authorization" in headers for headers in scripted.headers)
    endpoint = Endpoint.at(scripted.url, None, {})
    assert "password" not in endpoint.redact(f"cannot reach {endpoint.proxy}")


def test_n_that_is_refused_in_any_words_leaves_each_vote_a_request(evaluate, scripted):
    scripted.on_probe = lambda body: (
        scripted.error(400, "n_cmpl is above the slots") if "n" in body else "two"
    )
    voted = evaluate(*KV, "--votes", "1,3").json["cells"]
    assert len(scripted.asked) == 5 + 15
    assert all("n" not in body and body["messages"][0]["role"] == "system" for body in scripted.asked)
    assert evaluate(*KV).json["cells"][0]["id"] in [cell["id"] for cell in voted]


@pytest.mark.parametrize("server", ["llama.cpp", "ollama"])
def test_replies_that_real_servers_gave(server):
    """benchmarks/real_servers.py keeps them."""
    kept = json.loads((Path(__file__).with_name("replies") / f"{server}.json").read_text())
    [whole], [cut] = (
        read_completion(json.dumps(kept[kind]["body"]), 0).replies for kind in ("finished", "truncated")
    )
    assert (whole.text[:5], whole.outcome, whole.prompt_tokens > 5) == ("Hello", "finished", True)
    assert (cut.outcome, "".join(token for token, _ in cut.logprobs)) == ("truncated", cut.text)


def test_llama_cpps_real_refusal_of_a_long_prompt_is_final_at_once(evaluate, scripted):
    kept = json.loads((Path(__file__).with_name("replies") / "llama.cpp.json").read_text())["too long"]
    refusal = web.json_response(kept["body"], status=kept["status"])
    scripted.script = lambda body: refusal if len(scripted.asked) == 1 else None
    assert (evaluate(*KV).json["cells"][0]["rejected"], len(scripted.asked)) == (1, 5)
