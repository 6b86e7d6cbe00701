"""What `--batch` submits, stores and costs, through the real SDK."""

import asyncio
import json
from pathlib import Path

import pytest

from slotbench.client import Extractor, InputError, Model, Recipe
from slotbench.client.llm import batch_api
from slotbench.client.runs.batch_queue import PendingBatches
from slotbench.client.runs.reuse import CHECKS_SENT

KV = ("--formats", "kv", "--limit", 5, "--baselines", "none")
BATCH = (*KV, "--batch")
PENDING = Path("run/run.sqlite.batches.json")


def test_recipes_and_corpora_share_one_batch_at_half_the_price(evaluate, service, scripted, corpus_file):
    Path("own").mkdir()
    corpus_file("own/train.jsonl", ["fly to [Oslo](city)", "go to [Rome](city)"])
    corpus_file("own/test.jsonl", ["leave [Bern](city)"])
    words = ("--data", "demo", "own", "--formats", "kv,json", "--limit", 5, "--prices", "2,4")
    result = evaluate(*words, "--batch")
    run = result.json
    assert "demo test: 10 replies in all, with the Batch API" in result.stderr
    assert "needed no request" not in result.stderr
    assert (service.sizes, scripted.asked) == ([12], [])
    assert {cell["micro_f1"] for cell in run["cells"]} == {100}
    assert (service.files, PENDING.exists()) == ({}, False)
    [usage], live = run["usage"], (100 * 2 + 10 * 4) / 1e6
    assert (usage["requests"], usage["cost"]) == (12, pytest.approx((12 / 2 + usage["probes"]) * live))
    assert sum(cell["cost"] for cell in run["cells"]) == pytest.approx(12 / 2 * live)
    # A live run has the same keys, and so finds the replies.
    assert evaluate(*words).json["complete"]
    assert len(scripted.asked) == CHECKS_SENT


def test_only_the_replies_that_came_in_a_batch_cost_half(evaluate, service):
    words, live = (*KV, "--prices", "2,4"), (100 * 2 + 10 * 4) / 1e6
    assert evaluate(*words, "--limit", 2).json["cells"][0]["cost"] == pytest.approx(2 * live)
    assert evaluate(*words, "--batch").json["cells"][0]["cost"] == pytest.approx((2 + 3 / 2) * live)
    assert evaluate(*words).json["cells"][0]["cost"] == pytest.approx((2 + 3 / 2) * live)


def test_a_batch_holds_the_live_requests_that_are_not_stored(evaluate, service, scripted):
    evaluate(*KV, "--limit", 2)
    stored = scripted.asked
    evaluate(*BATCH)
    scripted.received.clear()
    evaluate(*KV, "--out", "live")
    assert sorted(map(json.dumps, stored + service.ran)) == sorted(map(json.dumps, scripted.asked))


def test_a_dry_run_halves_the_cost_and_a_study_file_can_ask_for_batches(evaluate):
    Path("study.toml").write_text("batch = true")
    words = (*KV, "--prices", "2,4", "--dry-run")
    assert evaluate(*words, "--config", "study.toml").json["cost"] == evaluate(*words).json["cost"] / 2


@pytest.mark.parametrize(("limit", "value"), [("MAX_REQUESTS", 2), ("MAX_BYTES", 5000)])
def test_a_job_is_split_by_the_limits_of_a_file(evaluate, service, monkeypatch, limit, value):
    monkeypatch.setattr(batch_api, limit, value)
    stderr = evaluate(*BATCH).stderr
    assert (sum(service.sizes), len(service.sizes) > 1) == (5, True)
    assert stderr.rindex("Submitted") < stderr.index("completed")


@pytest.mark.parametrize("at_once", [False, True])
def test_a_job_over_the_enqueued_token_limit_goes_in_turns(evaluate, service, at_once):
    service.token_limit, service.refuses_at_once = 999, at_once
    assert "no room for even one request" in evaluate(*BATCH, exit_code=1).stderr
    service.token_limit = 2000
    evaluate(*BATCH)
    assert (len(service.ran), max(service.sizes), service.files) == (5, 2, {})


def test_failed_expired_and_lost_lines_are_sent_again(evaluate, service, scripted):
    faults = [service.EXPIRED, scripted.error(500, "Oops"), service.LOST]
    scripted.script = lambda body: faults.pop() if faults else None
    service.ending = "expired"
    assert evaluate(*BATCH).json["cells"][0]["micro_f1"] == 100
    assert (service.sizes, service.files) == ([5, 3], {})


def test_a_line_that_always_fails_is_given_up_until_the_next_command(evaluate, service, scripted):
    scripted.script = lambda body: service.EXPIRED if body == service.ran[0] else None
    result = evaluate(*BATCH, exit_code=1)
    assert (service.sizes, result.json["cells"][0]["sentences"]) == ([5, 1, 1, 1], 4)
    assert "before it expired" in result.stderr
    scripted.script = lambda body: None
    evaluate(*BATCH)
    assert service.sizes[4:] == [1]


@pytest.mark.parametrize(("message", "sizes"), [("The prompt is too long", [5]), ("No.", [5, 1])])
def test_a_line_refused_for_its_prompt_is_a_stored_rejection(evaluate, service, scripted, message, sizes):
    scripted.script = lambda body: scripted.error(400, message) if body == service.ran[0] else None
    for _ in range(2):
        assert (evaluate(*BATCH).json["cells"][0]["rejected"], service.sizes) == (1, sizes)


def test_a_refusal_of_every_line_is_not_final(evaluate, service, scripted):
    scripted.script = lambda body: scripted.error(400, "Too many tokens")
    assert "refused every request" in evaluate(*BATCH, exit_code=1).stderr
    scripted.script = lambda body: None
    assert (evaluate(*BATCH).json["cells"][0]["rejected"], service.sizes) == (0, [5, 5])


def test_follow_up_requests_share_the_next_batch(evaluate, service, scripted):
    evaluate(*BATCH, "--votes", 3)  # this server ignores `n`
    assert service.sizes == [5, 10]
    scripted.script = lambda body: scripted.completion("", "length") if body["max_tokens"] < 4096 else None
    assert evaluate(*BATCH, "--max-tokens", "auto").json["cells"][0]["micro_f1"] == 100
    assert service.sizes[2:] == [5, 5]
    assert all(body["max_tokens"] < 4096 for body in scripted.asked)  # only spot checks were live


def test_the_token_budget_bounds_what_is_submitted(evaluate, service):
    result = evaluate(*BATCH, "--token-budget", 3000, exit_code=1)
    [sent] = service.sizes
    assert 0 < sent == result.json["cells"][0]["sentences"] < 5
    assert "Stopped at --token-budget 3,000" in result.stderr
    evaluate(*BATCH)
    assert len(service.ran) == 5


@pytest.mark.parametrize(("ending", "said"), [("cancelled", "was cancelled"), ("failed", "Not for batches")])
def test_a_cancelled_or_invalid_batch_is_not_sent_again(evaluate, service, scripted, ending, said):
    service.ending, scripted.script = ending, lambda body: service.LOST if len(service.ran) > 2 else None
    assert said in evaluate(*BATCH, exit_code=1).stderr
    assert (len(service.batches), service.files, PENDING.exists()) == (1, {}, False)
    service.ending, scripted.script = "completed", lambda body: None
    evaluate(*BATCH)
    assert service.sizes[-1] == (3 if ending == "cancelled" else 5)


def test_another_models_replies_are_not_stored(evaluate, service, scripted):
    scripted.on_probe = lambda body: scripted.completion("two", model="old")
    scripted.script = lambda body: scripted.completion("None", model="new")
    result = evaluate(*BATCH, exit_code=1)
    assert ("name the model new" in result.stderr, result.json["cells"][0]["sentences"]) == (True, 0)


def test_select_waits_once_for_dev_and_once_for_test(evaluate, service, scripted):
    result = evaluate(*BATCH, "--formats", "json", "--confirm", command="select")
    assert (bool(result.json["selected"]), service.sizes, scripted.asked) == (True, [10, 5], [])


def test_extract_labels_a_file_in_order(client, service, scripted, demo):
    texts = [each.text for each in demo.splits["test"][:4]]
    Path("texts.txt").write_text("\n".join([*texts, texts[0]]))
    Path("recipe.toml").write_text('format = "kv"')
    words = ("extract", "texts.txt", "--data", "demo", "--recipe", "recipe.toml", "--url", scripted.url)
    batched = client(*words, "--batch")
    assert "Labelling: 5 texts in all, with the Batch API" in batched.stderr
    assert (service.sizes, scripted.asked, service.files) == ([4], [], {})
    assert batched.stdout == client(*words, "--no-cache").stdout


def test_an_extractor_needs_a_cache_of_its_own_and_texts_that_it_can_reread(service, scripted, demo):
    sentence = next(each for each in demo.splits["test"] if each.spans)
    settings = {"recipe": Recipe(format="kv"), "examples": demo.splits["train"], "batch": True}
    with Extractor(model=Model(url=scripted.url), **settings) as extractor:
        with pytest.raises(InputError, match="give `cache`"):
            extractor.extract(sentence.text)
        with pytest.raises(InputError, match="not an iterator"):
            asyncio.run(extractor.stream(iter(["one"]), print, cache="replies"))
        with PendingBatches(Path("replies")).locked(), pytest.raises(InputError, match="Another client"):
            extractor.extract(sentence.text, cache="replies")
        [found] = extractor.extract(sentence.text, cache="replies")
    assert {span.label for span in found.spans} == {span.label for span in sentence.spans}
    assert (service.sizes, scripted.asked) == ([1], [])


def test_what_cannot_work_is_refused_before_any_request(client, evaluate, scripted):
    Path("texts.txt").write_text("one")
    Path("batch.json").write_text('{"recipe": {}, "batch": true}')
    words = ("--data", "demo", "--url", scripted.url, "--batch")
    local = ("extract", "texts.txt", "--data", "demo", "--model", "local", "--batch")
    assert "has no Batch API" in evaluate(*BATCH, exit_code=2).stderr
    assert "needs the --url" in client(*local, exit_code=2).stderr
    assert "--no-cache" in client("extract", "texts.txt", *words, "--no-cache", exit_code=2).stderr
    assert "needs a file" in client("extract", *words, stdin="one", exit_code=2).stderr
    assert "cannot wait" in client("serve", "--recipe", "batch.json", "--port", 0, exit_code=2).stderr
    assert not scripted.received
