import asyncio
import json
import random
import resource
import sqlite3
import time
from collections import Counter
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from aiohttp import web

from slotbench.client import load_results, report
from slotbench.client.llm.limits import Throttle
from slotbench.client.runs.folder import writing
from slotbench.grammars import Mention

KV = ("--formats", "kv")


def stored_replies():
    with closing(sqlite3.connect("run/run.sqlite", timeout=30)) as database:
        return database.execute("SELECT count(*) FROM replies WHERE prompt_tokens").fetchone()[0]


@pytest.mark.parametrize(
    "fault",
    [
        lambda server: server.error(503, "busy"),
        lambda server: server.error(429, "slow down"),
        lambda server: ConnectionResetError,
        lambda server: web.Response(text='{"choices": [{"mess'),
        lambda server: server.completion("place: Pa", "abort"),
    ],
)
def test_a_passing_failure_is_retried_and_never_stored(evaluate, scripted, fault):
    scripted.script = lambda body: fault(scripted) if len(scripted.asked) <= 3 else None
    [cell] = evaluate(*KV, "--limit", 5).json["cells"]
    assert (cell["micro_f1"], len(scripted.asked)) == (100, 8)


def test_retry_after_is_honoured(evaluate, scripted):
    times = []

    def limited(body):
        times.append(time.monotonic())
        return scripted.error(429, "wait", **{"Retry-After": "0.5"}) if len(times) == 1 else None

    scripted.script = limited
    evaluate(*KV, "--limit", 1)
    assert times[1] - times[0] >= 0.5


def test_a_request_that_never_succeeds_leaves_the_run_incomplete_until_it_does(
    evaluate, client, scripted, demo
):
    cursed = demo.splits["test"][3].text
    scripted.script = lambda body: scripted.error(500, "broken") if scripted.text_of(body) == cursed else None
    result = evaluate(*KV, "--retries", 2, exit_code=1)
    [cell] = result.json["cells"]
    assert (cell["sentences"], cell["failed"], result.json["complete"], len(scripted.asked)) == (
        49,
        1,
        False,
        52,
    )
    assert "incomplete" in client("report", "run", exit_code=1).stdout
    scripted.script = lambda body: None
    assert evaluate(*KV).json["complete"]
    assert len(scripted.asked) == 53


def test_an_over_long_prompt_is_reported_missed_and_never_sent_again(evaluate, scripted, demo):
    long = demo.splits["test"][0].text
    scripted.script = lambda body: scripted.error(400, "too long") if scripted.text_of(body) == long else None
    for _ in range(2):
        result = evaluate(*KV)
    [cell] = result.json["cells"]
    assert (cell["rejected"], cell["precision"], len(scripted.asked)) == (1, 100, 50)
    assert cell["recall"] < 100
    assert "(sentences 1). It said: too long" in result.stderr


def test_a_spent_quota_stops_the_run_without_retries(evaluate, scripted):
    scripted.script = lambda body: scripted.error(429, "You exceeded your current quota")
    assert "quota" in evaluate("--concurrency", 1, exit_code=1).stderr
    assert len(scripted.asked) == 1


def test_null_content_counts_as_truncated_with_a_hint(evaluate, scripted):
    scripted.script = lambda body: scripted.completion(None, "length")
    result = evaluate(*KV, "--limit", 4)
    assert result.json["cells"][0]["truncated"] == 4
    assert "--max-tokens" in result.stderr


def test_a_long_queue_is_no_time_out(evaluate, scripted):
    one_at_a_time = asyncio.Lock()

    async def slow(body):
        async with one_at_a_time:
            await asyncio.sleep(0.05)

    scripted.script = slow
    assert evaluate(*KV, "--timeout", 1).json["complete"]
    assert len(scripted.asked) == 50


def test_a_stalled_server_is_noticed(evaluate, scripted):
    scripted.script = lambda body: asyncio.sleep(100)
    assert "answered nothing for 0.5 s" in evaluate(*KV, "--timeout", 0.5, exit_code=1).stderr


def test_a_request_that_many_overtook_is_sent_again(evaluate, scripted):
    scripted.script = lambda body: asyncio.sleep(100) if len(scripted.asked) == 1 else None
    assert evaluate(*KV, "--timeout", 4).json["complete"]
    assert len(scripted.asked) == 51


def test_concurrency_backs_off_under_overload_and_recovers(evaluate, scripted):
    loads = []

    async def overloaded_at_first(body):
        loads.append(scripted.in_flight)
        if len(loads) < 150 and scripted.in_flight > 4:
            return scripted.error(503, "full")
        return await asyncio.sleep(0.05)

    scripted.script = overloaded_at_first
    assert evaluate("--split", "train", "--concurrency", 32, "--retries", 20).json["complete"]
    assert sum(load > 4 for load in loads[80:150]) < 35
    assert max(loads[150:]) > 20


def test_a_run_that_stops_early_holds_a_sample_of_the_seeded_order(evaluate, scripted):
    evaluate(*KV, "--split", "train", "--limit", 64, "--out", "sample")
    sample = set(map(scripted.text_of, scripted.asked))
    scripted.received.clear()
    evaluate(*KV, "--split", "train", "--concurrency", 1)
    assert set(map(scripted.text_of, scripted.asked[:64])) == sample


def test_after_sigkill_only_what_is_missing_is_sent(evaluate, client_process, scripted, eventually):
    scripted.script = lambda body: asyncio.sleep(100) if len(scripted.asked) > 70 else None
    process = client_process("evaluate", "--url", scripted.url, "--out", "run")
    eventually(lambda: len(scripted.asked) == 150 and stored_replies() == 70)
    process.kill()
    process.wait()
    answered = scripted.asked[:70]
    scripted.received.clear()
    scripted.script = lambda body: None
    assert [cell["micro_f1"] for cell in evaluate().json["cells"]] == [100] * 3
    assert len(scripted.asked) == 80
    assert not any(body in answered for body in scripted.asked)


def test_a_second_client_is_refused(evaluate):
    with writing(Path("run")):
        assert "Another client is writing" in evaluate(exit_code=2).stderr


def test_a_damaged_database_is_named_and_left_as_it_is(evaluate, client):
    evaluate(*KV, "--limit", 5)
    database = Path("run/run.sqlite")
    database.write_bytes(damaged := database.read_bytes()[:6000])
    assert "is damaged" in evaluate(exit_code=2).stderr
    assert "is damaged" in client("report", "run", exit_code=2).stderr
    assert database.read_bytes() == damaged


def test_a_newer_format_is_refused(evaluate, client):
    evaluate(*KV, "--limit", 1)
    with closing(sqlite3.connect("run/run.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "newer slotbench" in client("report", "run", exit_code=2).stderr


def test_a_full_disk_harms_nothing_stored(evaluate, client_process, scripted):
    before = evaluate(*KV, "--limit", 5).json["cells"]
    stored = scripted.asked
    size = Path("run/run.sqlite").stat().st_size
    process = client_process(
        *("evaluate", "--url", scripted.url, "--out", "run", "--split", "train"),
        stderr=-1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    message = process.communicate()[1].decode()
    assert process.returncode == 1
    assert "What was stored is kept" in message
    assert "Traceback" not in message
    assert evaluate(*KV, "--limit", 5).json["cells"] == before
    # What the failed client sent may still be arriving, so the number of requests says nothing.
    assert [scripted.asked.count(body) for body in stored] == [1] * 5


def test_4000_requests_through_every_fault_score_as_a_clean_run(
    evaluate, client_process, scripted, eventually
):
    seeded, faults, numbers = random.Random(0), Counter(), count(1)
    for name, rows in (("train", range(40)), ("test", range(40, 2040))):
        with Path(f"{name}.jsonl").open("w") as file:
            for row in rows:
                text = f"gate {row} please"
                spans = [{"start": 5, "end": len(text) - 7, "label": "gate"}]
                print(json.dumps({"text": text, "spans": spans}), file=file)
                scripted.gold[text] = [Mention("gate", str(row + (seeded.random() < 0.3)))]
    flags = ["--train", "train.jsonl", "--test", "test.jsonl", "--formats", "kv,xml", "--shots", 1]
    flags += ["--baselines", "copy"]
    kinds = {
        "429": lambda: scripted.error(429, "slow down"),
        "503": lambda: scripted.error(503, "busy"),
        "reset": lambda: ConnectionResetError,
        "broken": lambda: web.Response(text='{"choi'),
        "stall": lambda: asyncio.sleep(100),
    }

    seen = set()

    def faulty(body):
        faults["requests"] = next(numbers)
        # A stall with no later requests behind it, in a spot check or at the end, looks like a dead server.
        may_stall = len(seen) < 3000 and str(body) not in seen
        seen.add(str(body))
        if seeded.random() < 0.04:
            faults[kind := seeded.choices(list(kinds), [5, 5, 5, 5, 2 * may_stall])[0]] += 1
            return kinds[kind]()
        return None

    scripted.script = faulty
    command = ["evaluate", *flags, "--url", scripted.url, "--out", "run", "--timeout", 5, "--retries", 12]
    for reached in (800, 2000):
        process = client_process(*command)
        eventually(lambda reached=reached: faults["requests"] > reached)
        process.kill()
        process.wait()
    process = client_process(*command)
    eventually(lambda: faults["requests"] > 3000)
    scripted.stop()
    scripted.start()
    assert process.wait(120) == 0
    assert all(faults[kind] for kind in kinds)
    scripted.script = lambda body: None
    evaluate(*flags, "--out", "clean")
    assert stored_replies() == 4000
    survived, clean = (
        report(folder).cells.drop("seconds_per_sentence", "sentences_per_second")
        for folder in ("run", "clean")
    )
    assert survived.equals(clean)
    assert 60 < clean["micro_f1"][0] < 80
    assert not load_results("run").predictions.select("cell", "sentence").is_duplicated().any()


async def test_a_request_cancelled_as_its_turn_comes_leaves_the_slot_to_the_next():
    throttle = Throttle(1)

    async def request():
        async with throttle:
            pass

    async with throttle:
        first, second = asyncio.create_task(request()), asyncio.create_task(request())
        await asyncio.sleep(0)
    first.cancel()
    await asyncio.wait_for(second, 10)
