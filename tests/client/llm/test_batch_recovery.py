"""A batch is paid for once, even if a response is lost or the client is stopped."""

import asyncio
import json
import signal
import stat
import subprocess
import threading
from pathlib import Path

import pytest
from aiohttp import web

KV = ("--formats", "kv", "--limit", 5, "--baselines", "none")
BATCH = (*KV, "--batch")
PENDING = Path("run/run.sqlite.batches.json")
KEY = "sk-very-secret-0123456789"


def is_creation(request):
    return (request.method, request.path) == ("POST", "/v1/batches")


def fail_once(service, matches, failure):
    """The server does what the first matching request asks, and then answers with the failure."""

    def hook(request, response):
        if not matches(request):
            return response
        service.hook = lambda request, response: response
        return failure(request)

    service.hook = hook


def leave_pending(evaluate, service):
    fail_once(service, lambda request: "/batches/" in request.path, lambda _: web.Response(status=401))
    evaluate(*BATCH, exit_code=1)


def drop(request):
    request.transport.abort()
    return web.Response()


async def break_off(request):
    response = web.StreamResponse(headers={"Content-Length": "100"})
    await response.prepare(request)
    await response.write(b"{")
    return drop(request)


@pytest.mark.parametrize(
    ("matches", "failure"),
    [
        (is_creation, drop),
        (is_creation, lambda request: web.Response(status=502)),
        (lambda request: request.path.endswith("/content"), break_off),
    ],
)
def test_a_lost_response_is_not_paid_for_twice(evaluate, service, matches, failure):
    fail_once(service, matches, failure)
    evaluate(*BATCH)
    assert (service.sizes, service.files) == ([5], {})


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_client_stopped_before_it_learns_its_batchs_id_finds_it(
    evaluate, service, scripted, client_process, monkeypatch, stop
):
    created = threading.Event()

    async def never_answer(request):
        created.set()
        await asyncio.Event().wait()

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    fail_once(service, is_creation, never_answer)
    process = client_process(
        "evaluate", "--url", scripted.url, "--out", "run", *BATCH, stderr=subprocess.PIPE
    )
    assert created.wait(120)
    process.send_signal(stop)
    process.communicate()
    assert (stat.S_IMODE(PENDING.stat().st_mode), KEY in PENDING.read_text()) == (0o600, False)
    assert json.loads(PENDING.read_text())[0]["id"] is None
    for id in ("a", "b", "c"):  # newer batches of other programs push ours to the list's second page
        service.batches[id] = {"id": id, "input_file_id": id, "created_at": 2, "status": "failed"}
    assert "Resuming batch_" in evaluate(*BATCH).stderr
    assert (service.sizes, service.files, scripted.asked) == ([5], {}, [])


def test_a_file_that_never_became_a_batch_is_deleted(evaluate, service):
    fail_once(service, is_creation, drop)
    assert "resumes its batches" in evaluate(*BATCH, "--retries", 0, exit_code=1).stderr
    service.batches.clear()
    evaluate(*BATCH)
    assert (service.sizes, service.files) == ([5], {})


def test_pending_batches_are_neither_paid_for_again_nor_forgotten(evaluate, service, scripted):
    leave_pending(evaluate, service)
    assert "Give --batch to collect them" in evaluate(*KV, exit_code=2).stderr
    batches, service.batches = service.batches, {}
    assert "Use the URL and the key that submitted it" in evaluate(*BATCH, exit_code=1).stderr
    service.batches = batches
    evaluate(*BATCH)
    assert (service.sizes, scripted.asked) == ([5], [])


def test_a_damaged_pending_file_stops_the_run(evaluate, service):
    leave_pending(evaluate, service)
    PENDING.write_text("[{")
    assert f"{PENDING} is damaged" in evaluate(*BATCH, exit_code=1).stderr
    assert service.sizes == [5]
