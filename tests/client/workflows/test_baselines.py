import asyncio
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from slotbench.client import Corpus, Sentence, Span, Study
from slotbench.client.blocking import in_background
from slotbench.client.retrieval.split import EvaluationSplit
from slotbench.client.systems.crf import system, training, worker
from slotbench.client.systems.crf import training as cache
from slotbench.client.workflows.baselines import baselines_of
from slotbench.client.workflows.candidates import candidate_recipes

CITIES = [Sentence(f"to city{number}", (Span(3, 8, "city"),)) for number in range(2000)]


def crf_baseline(split="test", documents=None, **settings):
    corpus = Corpus("cities", {"train": CITIES[:1000], "test": CITIES[1000:]}, documents=documents or {})
    study = Study(data=corpus, baselines=["crf"], **settings)
    scored = EvaluationSplit(corpus, split, limit=study.limit, folds=study.folds)
    [baseline] = baselines_of(study, scored, candidate_recipes(study))
    return baseline


@pytest.mark.parametrize(
    ("settings", "sample"),
    [
        ({"limit": 10}, 200),
        ({"limit": 40}, 400),
        ({"limit": 40, "models": ["a", "b"]}, 800),
        ({"limit": 40, "formats": ["kv"]}, 200),
        ({}, None),
    ],
)
def test_the_training_budget_follows_the_size_of_the_run(monkeypatch, settings, sample):
    monkeypatch.setattr(system, "seconds_to_train", lambda sentences: len(sentences) / 40)
    cell = crf_baseline(**settings).cell
    assert (cell.sample, bool(cell.notes)) == (sample, bool(sample))


def test_two_folds_replace_five_only_where_the_models_lose_nothing(monkeypatch):
    def folds_and_sample(seconds, **settings):
        monkeypatch.setattr(system, "seconds_to_train", lambda sentences: seconds)
        cell = crf_baseline("train", **settings).cell
        return cell.folds, cell.sample

    assert folds_and_sample(1) == (5, None)
    assert folds_and_sample(8) == (5, 700)
    assert folds_and_sample(16, folds=5) == (5, 300)
    assert folds_and_sample(16, documents={"train": [0] * 800 + [1] * 200}) == (5, 300)
    assert folds_and_sample(16) == (2, 300)
    baseline = crf_baseline("train")
    learned = {each: set(each.sentences) for each in map(baseline.system_for, range(1000))}
    assert list(map(len, learned.values())) == [300, 300]
    assert not any(CITIES[row] in learned[baseline.system_for(row)] for row in range(1000))


def test_a_worker_trains_the_baseline_while_requests_are_in_flight(evaluate, scripted, demo, monkeypatch):
    async def after_training():
        async with asyncio.timeout(120):
            while not list(Path("home/taggers").glob("*.crf")):
                await asyncio.sleep(0.01)

    scripted.script = lambda body: after_training()
    monkeypatch.setattr(system, "_SECONDS_WORTH_A_WORKER", 0)
    monkeypatch.setattr(system, "train", None)
    flags = ("--formats", "kv", "--limit", 5, "--baselines", "crf")
    [floor] = evaluate(*flags).json["floors"]
    assert floor["micro_f1"] > 0 and floor["training_seconds"] > 0
    sentences = EvaluationSplit(demo, "test").pool_of(0, trained=True).sentences
    assert cache.cached(sentences).to_bytes() == training.train(sentences).to_bytes()

    monkeypatch.setattr(system.CrfTagger, "train_ahead", None)
    assert evaluate(*flags).json["floors"][0]["micro_f1"] == floor["micro_f1"]


def test_baselines_that_copy_different_numbers_of_examples_are_named_for_that(evaluate):
    found = evaluate("--formats", "kv", "--shots", 3, "--systems", "crf", "--limit", 5).json
    assert sorted(each["name"] for each in found["floors"]) == ["copy examples", "copy examples shots=3"]


def test_a_baseline_that_fails_to_train_costs_no_reply(evaluate, scripted, monkeypatch):
    monkeypatch.setattr(system, "_SECONDS_WORTH_A_WORKER", 0)
    monkeypatch.setattr(worker.sys, "executable", "false")
    result = evaluate("--formats", "kv", "--limit", 5, "--baselines", "crf", exit_code=1).json
    assert "Training the CRF stopped (exit code 1)" in result["problems"][0]
    assert (len(scripted.asked), result["cells"][0]["micro_f1"]) == (5, 100)


async def test_cancelling_stops_the_worker(eventually):
    before = set(psutil.Process().children())
    task = asyncio.create_task(in_background(lambda: worker.train_in_worker(CITIES * 20)))
    [process] = await asyncio.to_thread(eventually, lambda: set(psutil.Process().children()) - before)
    task.cancel()
    await asyncio.to_thread(eventually, lambda: not process.is_running())
    assert not Path("home").exists()  # a worker that finished would have cached its model


def test_the_worker_of_a_script_without_a_main_guard_dies_with_it(tmp_path, eventually):
    Path("script.py").write_text(
        "from slotbench.client import Sentence, Span\n"
        "from slotbench.client.systems.crf.worker import train_in_worker\n"
        "print('started', flush=True)\n"
        "train_in_worker([Sentence(f'to city{n}', (Span(3, 8, 'city'),)) for n in range(20_000)])\n"
    )
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE, env=environment) as script:
        family = psutil.Process(script.pid)
        # The worker, and its CRFsuite.
        processes = eventually(lambda: len(found := family.children(recursive=True)) == 2 and found)
        script.kill()
        assert script.stdout.read() == b"started\n"

    def has_ended(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    eventually(lambda: all(map(has_ended, processes)))
    assert not list(scratch.iterdir()) and not Path("home").exists()


def test_a_function_brings_no_baseline_that_learns_from_more_than_the_other_systems(demo):
    study = Study(systems=[lambda texts: [[] for _ in texts], "crf"], train_size=[20, 50], baselines=["copy"])
    baselines = baselines_of(study, EvaluationSplit(demo, "test"), candidate_recipes(study))
    assert [each.spec.recipe.train_size for each in baselines] == [20, 50]
