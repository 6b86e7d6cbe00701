"""What a released slotbench stored still opens. The files in stored/ never change: see its README."""

import json
import shutil
from pathlib import Path

import pytest

from slotbench.client import Extractor, load_results

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def run():
    # Opening a folder may migrate it.
    return shutil.copytree(STORED / "run-1", "old")


def sure_spans(records):
    """Whether a span at the encoder's cut of 0.5 is kept depends on the processor's arithmetic."""
    return [span for record in records for span in record["spans"] if span["confidence"] > 0.55]


def scores(report):
    cells = report["cells"] + report["floors"]
    return {cell["id"]: [cell["sentences"], round(cell["micro_f1"], 6)] for cell in cells}


@pytest.mark.parametrize("name", ["run-1", "run-2", "run-3"])
def test_a_run_folder_gives_the_scores_and_the_choice_that_it_gave(client, name):
    run = shutil.copytree(STORED / name, "old")
    then, now = json.loads((STORED / f"{name}.json").read_text()), client("report", run, "--json").json
    assert now["complete"]
    assert scores(now) == {id: each for id, (_, *each) in then["scores"].items()}
    assert all(cell["recipe"] == then["scores"][cell["id"]][0] for cell in now["cells"])
    assert [each["cell"] for each in now["selected"]] == then["selected"]
    assert load_results(run).predictions["reply"].str.len_chars().sum() == then["reply_characters"]


def test_a_run_folder_takes_more_cells_and_labels_text(client, evaluate, scripted, run):
    before = scores(client("report", run, "--json").json)
    evaluate("--formats", "xml", "--limit", 2, "--out", run)
    assert before.items() < scores(client("report", run, "--json").json).items()
    extractor = Extractor.from_run(run, model="HuggingFaceTB/SmolLM2-135M-Instruct")
    exported = Extractor.load(STORED / "extractor-1.json")
    assert (extractor.recipe, extractor.model) == (exported.recipe, exported.model)
    assert set(extractor.examples) == set(exported.examples) != set()


def test_a_tuned_model_is_asked_as_it_was_taught(client, tiny_t5):
    shutil.copytree(tiny_t5, "tuned")
    shutil.copytree(STORED / "tuned-1", "tuned", dirs_exist_ok=True)
    [cell] = client("evaluate", "--model", "tuned", "--limit", 1, "--max-tokens", 2, "--json").json["cells"]
    assert (cell["format"], cell["sentences"], cell["complete"]) == ("template", 1, True)
    assert "|per-label:2|" in cell["signature"]


@pytest.mark.parametrize(("flags", "then"), json.loads((STORED / "labelled-2.json").read_text()).items())
def test_a_stored_tagger_labels_as_it_did_without_training(client, monkeypatch, flags, then):
    monkeypatch.delattr("slotbench.client.systems.crf.system.train")
    monkeypatch.delattr("slotbench.client.systems.training.TrainingJob.run")
    flag, name = flags.split()
    printed = client("extract", flag, STORED / name, stdin="\n".join(each["text"] for each in then)).stdout
    spans = sure_spans(map(json.loads, printed.splitlines()))
    assert spans == [pytest.approx(span, abs=0.05) for span in sure_spans(then)] != []


def test_a_stored_student_is_trained_again_with_its_intents_rules_and_silver_data(client):
    run = shutil.copytree(STORED / "run-3", "old")
    then = json.loads((STORED / "labelled-3.json").read_text())["--run run-3"]
    now = json.loads(client("extract", "--run", run, stdin=then["text"]).stdout)
    assert now["intent"] == then["intent"]
    assert now["spans"] == [pytest.approx(span, abs=0.05) for span in then["spans"]] != []


def test_a_stored_adapter_labels_as_it_did(client):
    shutil.copytree(STORED / "adapter-3", ".", dirs_exist_ok=True)
    then = json.loads((STORED / "labelled-3.json").read_text())["--model adapter"]
    now = json.loads(client("extract", "--model", "adapter", stdin=then["text"]).stdout)
    assert now["spans"] == then["spans"] != []
