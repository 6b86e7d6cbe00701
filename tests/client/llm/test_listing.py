"""The list of models comes through the `openai` SDK, which must send only what the user gave."""

import logging
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web

KV = ("--formats", "kv", "--limit", 1, "--baselines", "none")
CARD = {"id": "scripted", "owned_by": "openai"}


def list_with(scripted, response):
    """Returns the list that the requests for /models are added to."""
    requests = []

    async def models(request):
        requests.append(request)
        return response()

    scripted.routes["models"] = models
    return requests


def test_the_sdks_own_variables_reach_no_server(client, scripted, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "stray")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Own: stray\nAuthorization: Bearer stray")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{scripted.url}/stray")
    Path("study.toml").write_text(f'[[models]]\nurl = "{scripted.url}"\nkey_variable = "NOT_SET"')
    requests = list_with(scripted, lambda: web.json_response({"data": [CARD]}))
    client("evaluate", "--config", "study.toml", *KV)
    [request] = requests
    assert "OpenAI" in request.headers["User-Agent"]
    assert "Authorization" not in request.headers
    assert "stray" not in str(request.raw_headers)


def test_the_key_headers_and_query_are_sent_and_not_logged(client, scripted, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "own-key")
    for name in ("httpx", "httpx2"):
        caplog.set_level(logging.INFO, name)
    requests = list_with(scripted, lambda: web.json_response([CARD]))
    client("evaluate", "--url", f"{scripted.url}?key=in-the-query&a=1&a=2", "--header", "X-Team: red", *KV)
    [request] = requests
    assert (request.headers["Authorization"], request.headers["X-Team"]) == ("Bearer own-key", "red")
    assert request.query_string == "key=in-the-query&a=1&a=2"
    logged = [record.getMessage() for record in caplog.records if record.name.startswith("httpx")]
    assert [("/v1/models" in line, "in-the-query" in line) for line in logged] == [(True, False)]


@pytest.mark.parametrize(
    ("status", "exit_code", "said"),
    [(307, 2, "a redirect"), (503, 1, "is not ready"), (200, 2, "not a list of models"), (404, 2, "--model")],
)
def test_an_odd_answer_is_neither_followed_nor_retried(evaluate, scripted, status, exit_code, said):
    headers = {"Location": "/v1/models/elsewhere"}
    requests = list_with(scripted, lambda: web.Response(status=status, text="<html>", headers=headers))
    assert said in evaluate(*KV, exit_code=exit_code).stderr
    assert len(requests) == 1


def test_a_missing_key_is_asked_for_under_its_own_variable(client, scripted):
    scripted.key = "wanted"
    Path("study.toml").write_text(f'[[models]]\nurl = "{scripted.url}"\nkey_variable = "TEAM_KEY"')
    assert "Set TEAM_KEY to" in client("evaluate", "--config", "study.toml", *KV, exit_code=2).stderr


@pytest.mark.parametrize("model", [(), ("--model", "scripted")])
def test_the_usual_mistakes_in_a_url_get_their_remedy(client, scripted, model):
    for url, remedy in [
        (scripted.url.removesuffix("/v1") + "/api", "ends in /v1"),
        (f"{scripted.url}/chat/completions", f"try {scripted.url}."),
        (scripted.url.replace("http:", "https:"), "use http://"),
    ]:
        assert remedy in client("evaluate", "--url", url, *model, *KV, exit_code=2).stderr


def test_a_web_page_is_named_and_not_quoted(evaluate, scripted):
    scripted.on_probe = lambda body: web.Response(text="<!DOCTYPE html><script>sign_in()</script>")
    said = evaluate(*KV, "--retries", 0, exit_code=1).stderr
    assert ("sent a web page" in said, "sign_in" in said) == (True, False)


def test_a_run_without_a_model_does_not_import_the_sdk():
    program = (
        "import sys; from slotbench.client.cli import main\n"
        "for words in '--help', 'evaluate --systems copy --baselines none --limit 2':\n"
        "    main(words.split(), standalone_mode=False)\n"
        "assert 'slotbench.client.llm.sdk' in sys.modules and 'openai' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
