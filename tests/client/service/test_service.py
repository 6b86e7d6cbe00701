import asyncio
import gzip
import json
import signal
import socket
import subprocess
import threading
from contextlib import AsyncExitStack
from dataclasses import replace
from unittest.mock import ANY
from urllib.parse import urlsplit

import aiohttp
import pytest
from aiohttp import test_utils
from prometheus_client.parser import text_string_to_metric_families

from slotbench.client import Extractor, Model, Recipe
from slotbench.client.extraction.result import extraction_of
from slotbench.client.service.app import Service
from slotbench.client.service.settings import ServiceSettings
from slotbench.client.systems.system import Plan

CALL = "Call Ana Rodríguez"
RECORD = {"text": CALL, "spans": [{"start": 5, "end": 18, "label": "person"}], "labelled_by": "model"}
SETTINGS = ServiceSettings("127.0.0.1", 0, None, max_body=1000, max_queue=4)


@pytest.fixture
async def service(scripted):
    """An HTTP client of a service on loopback."""

    async def start(**changes):
        extractor = replace(Extractor.zero_shot(["person"], Model(url=scripted.url)), retries=1)
        await stack.enter_async_context(extractor)
        app = Service(extractor.session, replace(SETTINGS, **changes)).application()
        return await stack.enter_async_context(test_utils.TestClient(test_utils.TestServer(app)))

    async with AsyncExitStack() as stack:
        yield start


async def post(http, *texts, url="/extract", **options):
    async with http.post(url, **options or {"json": {"texts": texts}}) as response:
        return response.status, await response.json()


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


async def test_a_text_that_fails_takes_only_its_own_record(service, scripted):
    faults = {"long": (400, "too long"), "cursed": (500, "broken")}
    scripted.script = lambda body: (fault := faults.get(scripted.text_of(body))) and scripted.error(*fault)
    http = await service()
    long, cursed = (
        {"text": text, "spans": [], "error": e, "labelled_by": "model"}
        for text, e in zip(faults, ["too long", "HTTP 500: broken"], strict=True)
    )
    assert await post(http, "long", CALL, "cursed", "") == (
        200,
        {"results": [long, RECORD, cursed, {"text": "", "spans": [], "labelled_by": "model"}]},
    )
    assert await post(http, "cursed") == (200, {"results": [cursed]})
    assert await post(http) == (200, {"results": []})
    families = text_string_to_metric_families(await (await http.get("/metrics")).text())
    samples = {
        (each.name, *each.labels.values()): each.value for family in families for each in family.samples
    }
    assert samples["slotbench_texts_total", "error"] == samples["slotbench_requests_total", "200"] == 3
    assert (samples["slotbench_spans_total", "person"], samples["slotbench_queue_texts",]) == (1, 0)


async def test_a_bad_request_is_told_why_and_costs_nothing(service, scripted):
    async def chunks():
        yield b" " * 2000

    http = await service()
    for body, status, cause in [
        (b'{"texts": ["a', 400, "not JSON"),
        (b'{"texts": ["\xff"]}', 400, "not JSON"),
        (b'{"texts": ["\\ud83d"]}', 400, "not JSON"),
        (b'["a"]', 400, "no list named texts"),
        (b'{"texts": "a"}', 400, "no list named texts"),
        (b'{"texts": ["a", null]}', 400, "texts[1] is not"),
        (b'{"texts": [], "labels": []}', 400, "keys other"),
        (json.dumps({"texts": ["a"] * 5}), 413, "limit of 4 texts"),
        (b" " * 1001, 413, "limit of 1,000 bytes"),
        (chunks(), 413, "limit of 1,000 bytes"),
    ]:
        answer = await post(http, data=body)
        assert (answer[0], cause in answer[1]["error"]) == (status, True), body
    assert (await post(http, data=gzip.compress(b" " * 99_000), headers={"Content-Encoding": "gzip"}))[
        0
    ] == 413
    assert (await post(http, json={"texts": ["a"]}, headers={"Origin": "http://localhost"}))[0] == 403
    assert [(await http.get(path)).status for path in ("/extract", "/")] == [405, 404]
    assert not scripted.asked


async def test_a_full_queue_refuses_at_once_and_then_has_room_again(service, scripted):
    free = asyncio.Event()
    scripted.script = lambda body: until(free.is_set)
    http = await service()
    held = asyncio.create_task(post(http, "a", "b", "c"))
    await until(lambda: len(scripted.asked) == 3)
    refused = await http.post("/extract", json={"texts": ["d", "e"]})
    assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
    free.set()
    assert (await held)[0] == (await post(http, "d", "e"))[0] == 200


async def test_a_key_is_needed_for_all_but_health(service):
    http = await service(key="sesame")
    for offered, status in [("", 401), ("Bearer sésame", 401), ("bearer sesame", 200)]:
        headers = {"Authorization": offered}
        assert (await post(http, json={"texts": []}, headers=headers))[0] == status
        assert (await http.get("/metrics", headers=headers)).status == status
    assert (await http.get("/health")).status == 200


async def test_it_outlives_a_restart_of_the_models_server(service, scripted):
    async def statuses(*texts):
        return (await http.get("/health")).status, (await post(http, *texts))[0]

    http = await service(max_queue=100)
    assert await statuses(CALL) == (200, 200)
    scripted.stop()
    assert await statuses(CALL) == await statuses(*"abcdefghijkl") == await statuses(CALL) == (503, 503)
    scripted.start()
    assert await statuses(CALL) == (200, 200)


def test_what_cannot_work_is_refused_at_the_start(client, scripted):
    words = ("serve", "--data", "demo", "--system", "copy", "--port")
    assert "Set SLOTBENCH_API_KEY" in client(*words, 0, "--host", "0.0.0.0", exit_code=2).stderr
    assert "is in use" in client(*words, scripted.port, exit_code=2).stderr
    assert "no confidence" in client(*words, 0, "--min-confidence", 0.5, exit_code=2).stderr


async def test_the_command_finishes_what_it_holds_and_logs_no_text_or_key(
    client_process, scripted, monkeypatch
):
    free = asyncio.Event()
    scripted.script = lambda body: until(free.is_set)
    monkeypatch.setenv("SLOTBENCH_API_KEY", "sesame")
    words = ("serve", "--data", "demo", "--url", scripted.url, "--decoding", "free", "--port", 0)
    process = client_process(*words, stderr=subprocess.PIPE, text=True)
    url = process.stdout.readline().strip()
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as raw:
        raw.sendall(b"POST /extract HTTP/1.1\r\nAuthorization Bearer sesame\r\n\r\n")
        assert b" 400 " in raw.recv(100)
    async with aiohttp.ClientSession(url, headers={"Authorization": "Bearer sesame"}) as http:
        held = asyncio.create_task(post(http, CALL))
        await until(lambda: scripted.asked)
        process.send_signal(signal.SIGTERM)
        log = ""
        while "Finishing" not in log:
            log += process.stderr.readline() or pytest.fail(log)
        free.set()
        assert await held == (200, {"results": [RECORD | {"teacher_saw": ANY}]})
    assert process.wait(60) == 0
    log += process.stderr.read() + process.stdout.read()
    assert not any(secret in log for secret in ("sesame", "Ana", "Traceback"))


@pytest.fixture
async def tagger_service(demo, monkeypatch):
    """A service with a tagger, and the list of the batches that it has tagged. `free` lets it work."""
    tagged, free = [], threading.Event()

    def plans(self, segments):
        tagged.append([each.text for each in segments])
        free.wait(60)
        return (Plan([]) for _ in segments)

    monkeypatch.setattr("slotbench.client.systems.copy.Copy.plans", plans)
    async with Extractor(recipe=Recipe(system="copy"), examples=demo.splits["dev"]) as extractor:
        service = Service(extractor.session, ServiceSettings(port=0))
        async with test_utils.TestClient(test_utils.TestServer(service.application())) as http:
            yield http, service, tagged, free
            free.set()


async def test_a_long_text_lets_small_calls_and_health_through(tagger_service):
    http, service, tagged, free = tagger_service
    long = asyncio.create_task(post(http, "This is one of a great many sentences in a long text. " * 5000))
    await until(lambda: tagged)
    assert (await http.get("/health")).status == 200
    small = asyncio.create_task(post(http, CALL))
    await until(lambda: service.pending_texts == 2)
    free.set()
    assert (await small)[0] == (await long)[0] == 200
    assert tagged.index([CALL]) < len(tagged) / 2


async def test_joining_the_spans_of_a_long_text_lets_small_calls_through(tagger_service, monkeypatch):
    http, _, _, free = tagger_service
    joining, answered = threading.Event(), threading.Event()

    def slowly(document, *others):
        if document.text != CALL:
            joining.set()
            assert answered.wait(20)
        return extraction_of(document, *others)

    monkeypatch.setattr("slotbench.client.extraction.session.extraction_of", slowly)
    free.set()
    long = asyncio.create_task(post(http, "One of many sentences in a long text. " * 1000))
    await until(joining.is_set)
    assert (await post(http, CALL))[0] == 200
    answered.set()
    assert (await long)[0] == 200


async def test_the_texts_of_a_caller_that_hangs_up_are_dropped(tagger_service):
    http, service, tagged, free = tagger_service
    first = asyncio.create_task(post(http, "first"))
    await until(lambda: tagged)
    gone = asyncio.create_task(post(http, "gone"))
    await until(lambda: service.pending_texts == 2)
    gone.cancel()
    await until(lambda: service.pending_texts == 1)
    free.set()
    assert (await first)[0] == (await post(http, "last"))[0] == 200
    assert tagged == [["first"], ["last"]]


async def test_a_callers_requests_to_the_model_end_when_it_hangs_up(service, scripted):
    scripted.script = lambda body: asyncio.sleep(100)
    gone = asyncio.create_task(post(await service(), "a", "b"))
    await until(lambda: scripted.in_flight == 2)
    gone.cancel()
    await until(lambda: not scripted.in_flight)


async def test_records_come_back_with_their_ids(service):
    http = await service()
    status, answer = await post(
        http, {"id": 7, "text": CALL, "source": "mail"}, CALL, {"id": "b", "text": CALL}
    )
    assert (status, answer["results"]) == (
        200,
        [RECORD | {"id": 7, "source": "mail"}, RECORD, RECORD | {"id": "b"}],
    )
    deep = json.loads("[" * 300 + "]" * 300)
    for bad in ({"id": 1}, {"text": 1}, {"id": 2**70, "text": "a"}, {"text": "a", "more": deep}):
        status, answer = await post(http, "a", bad)
        assert (status, "texts[1]" in answer["error"]) == (400, True)


async def test_a_function_that_fails_on_one_callers_text_answers_the_others():
    batches, free = [], threading.Event()

    def label(texts):
        batches.append(texts)
        free.wait(60)
        return [[(0, 99 if text == "secret" else 1, "a")] for text in texts]

    async with Extractor(recipe=Recipe(system=label)) as extractor:
        calls = [asyncio.create_task(extractor.extract_async("first"))]
        await until(lambda: batches)
        calls += [
            asyncio.create_task(extractor.extract_async(text)) for text in ("before", "secret", "after")
        ]
        await asyncio.sleep(0)
        free.set()
        results = await asyncio.gather(*calls, return_exceptions=True)
    assert ["before", "secret", "after"] in batches
    assert [isinstance(each, list) and len(each[0].spans) for each in results] == [1, 1, False, 1]
