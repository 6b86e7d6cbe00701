"""`--systems auto`, and students of a teacher. Only the test of the plan has encoders, which train slowly."""

import asyncio
import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

from slotbench.client import Extractor, InputError, Recipe, Study, distill, report, select
from slotbench.client.retrieval.split import EvaluationSplit
from slotbench.client.workflows import auto
from slotbench.grammars import Mention
from slotbench.server import RunningServer
from slotbench.server.registry import listed

CITIES = [f"{first}{second}" for first in "bcdfghjklmnp" for second in ("ora", "ulu", "eni", "aso", "iku")]
NEW = "rooms in zanzi"


def record(text, city=None):
    spans = (
        [{"start": text.index(city), "end": text.index(city) + len(city), "label": "city"}] if city else []
    )
    return json.dumps({"text": text, "spans": spans}) + "\n"


@pytest.fixture
def cities(scripted, monkeypatch):
    """Only the teacher knows that a city follows `rooms in`: the gold training sentences never show it."""
    monkeypatch.setattr(auto, "suitable_encoders", lambda _: [])
    monkeypatch.setattr("slotbench.client.workflows.select.SMALL_CORPUS", 0)
    Path("cities").mkdir()
    train = [record(f"{city} please", city) + record(f"rooms by {city}x") for city in CITIES[:4]]
    Path("cities/train.jsonl").write_text("".join(train))
    for split, endings in (("dev", ["n", "l"]), ("test", ["r"])):
        names = [city + ending for city in CITIES for ending in endings]
        Path(f"cities/{split}.jsonl").write_text("".join(record(f"rooms in {each}", each) for each in names))
    # The first is in dev.
    Path("texts.txt").write_text("".join(f"rooms in {city}\n" for city in ["boran", *CITIES[:30]]))
    Path("labels.txt").write_text("city: a town\n")
    for ending in ("", "n", "l", "r"):
        scripted.gold |= {f"rooms in {city}{ending}": [Mention("city", city + ending)] for city in CITIES}
    return "--data", "cities"


def scores(result, split="dev"):
    return {cell["name"]: cell["micro_f1"] for cell in result["cells"] if cell["split"] == split}


def found_in(client, *words):
    [span] = json.loads(client("extract", *words, stdin=NEW).stdout)["spans"]
    return NEW[span["start"] : span["end"]]


def test_without_a_model_select_plans_and_recommends_a_tagger_on_all_of_dev(client, cities):
    result = client("select", *cities, "--json")
    assert "Plan for cities: about 1 s, to score 120 dev sentences.\n  crf: 1 s" in result.stderr
    assert (list(scores(result.json)), len(result.json["recommendations"])) == (["crf"], 1)


def test_the_plan_has_the_encoders_that_fit_and_takes_fewer_folds_for_one_more(demo, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.setattr(auto, "_load_error", lambda _: None)
    split = EvaluationSplit(demo, "train+dev")

    def plan(seconds):
        return auto.make_plan(Study(systems="auto"), split, [Recipe(system="crf")], seconds)

    whole = plan(1e6)
    assert [each.system.partition(":")[0] for each in whole.seconds] == ["crf", "encoder", "encoder"]
    assert (whole.split.folds, whole.notes) == (None, [])
    tight = plan(budget := sum(whole.seconds.values()) / 2)
    assert list(tight.seconds) == list(whole.seconds)
    assert tight.split.folds in (2, 3)
    assert sum(tight.seconds.values()) <= budget
    assert (len(plan(1).seconds), len(plan(1).notes)) == (1, 2)


def test_a_hopeless_prompt_is_dropped_early_and_the_same_command_sends_nothing_again(
    evaluate, scripted, cities
):
    scripted.script = lambda body: "" if scripted.format_of(body).name == "xml" else None
    words = (*cities, "--systems", "auto", "--formats", "kv,xml")
    first = evaluate(*words, command="select").json
    assert {cell["name"]: cell["sentences"] for cell in first["cells"]} == {
        "crf": 120,
        "kv free": 120,
        "xml free": 50,
    }
    [choice] = first["recommendations"]
    assert (choice["name"], choice["fastest"]) == ("kv free", choice["cell"])
    assert evaluate(*words, command="select").json["selected"] == first["selected"]
    assert len(scripted.asked) == 170


def test_a_running_server_adds_prompts_and_every_candidate_predicts_intents(client, scripted, cities):
    words = ("--data", "demo", "--systems", "auto", "--metric", "frame", "--limit", 10, "--baselines", "none")
    with listed(RunningServer(scripted.url, scripted.name, "scripted", ready=True)):
        result = client("select", *words, "--json")
    cells = result.json["cells"]
    assert {cell["model"] for cell in cells} == {None, "scripted"}
    assert [cell["intent_sentences"] for cell in cells] == [10] * 4
    assert "frame accuracy on 10 sentences" in result.stderr


def test_the_budget_stops_a_slow_prompt_and_a_later_command_goes_on(evaluate, scripted, cities):
    scripted.script = lambda _: asyncio.sleep(60) if len(scripted.asked) > 50 else None
    words = (*cities, "--systems", "auto", "--formats", "kv")
    first = evaluate(*words, "--time-budget", 0.04, command="select").json
    assert list(scores(first)) == ["crf"]
    assert "kv free did not fit in the time budget" in " ".join(first["notes"])
    assert report("run").complete
    scripted.script = lambda _: None
    assert scores(evaluate(*words, command="select").json)["kv free"] == 100


def test_ctrl_c_reports_the_best_so_far(client_process, scripted, cities):
    scripted.script = lambda _: asyncio.sleep(60)
    words = ("--systems", "crf", "--formats", "kv", "--time-budget", 5, "--url", scripted.url, "--json")
    process = client_process("select", *cities, *words, stderr=subprocess.PIPE)
    while not scripted.asked and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    result = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, result["complete"], len(result["cells"])) == (1, False, 1)
    assert Extractor.from_run("runs/cities").recipe.system == "crf"


def test_a_student_learns_from_the_best_teacher_is_confirmed_and_ships(client, evaluate, scripted, cities):
    words = (*cities, "--systems", "auto", "--formats", "kv", "--unlabelled", "texts.txt", "--confirm")
    result = evaluate(*words, command="select").json
    on_dev = scores(result)
    assert on_dev["crf"] < 50
    assert (on_dev["kv free"], on_dev["crf student"]) == (100, 100)
    assert scores(result, "test") == {"crf student": 100}
    # No scored text became silver data, and confirming asked nothing again.
    assert len(scripted.asked) == 120 + 30
    assert found_in(client, "--run", "run") == "zanzi"
    assert len(scripted.asked) == 150


def test_under_cross_validation_no_teacher_has_seen_what_its_student_is_scored_on(cities):
    Path("few.jsonl").write_text("".join(record(f"to {city} now", city) for city in CITIES[:6]))
    run = select(
        Study(train="few.jsonl", test="cities/test.jsonl", systems="crf", unlabelled="texts.txt", folds=2)
    )
    assert run.report.cells["name"].to_list() == ["crf", "crf student"]
    files = [json.loads(path.read_text().splitlines()[0]) for path in run.folder.glob("silver/*")]
    seen = [set(Path("home/teachers", each["teacher_saw"]).read_text().split()) for each in files]
    assert (list(map(len, seen)), seen[0] & seen[1]) == ([3, 3], set())


def test_without_gold_there_is_agreement_and_no_score(client, scripted, cities):
    words = ("--unlabelled", "texts.txt", "--labels", "labels.txt", "--url", scripted.url)
    assert client("select", *words, "--dry-run", "--json").json["requests"] == 31
    assert not scripted.received
    shown = client("select", *words).stdout
    assert "Agreement with the teacher" in shown
    assert "crf: 100.0" in shown
    assert "client pick texts.txt --count 0 --random 100" in shown
    assert found_in(client, "--run", "runs/texts") == "zanzi"
    assert (client("select", *words, "--json").json["texts"], len(scripted.asked)) == (25, 31)
    with pytest.raises(InputError, match="distill"):
        select(Study(unlabelled="texts.txt"))
    tested = client("evaluate", *words, "--test", "cities/test.jsonl", "--json").json
    assert scores(tested, "test")["crf student"] == 100


def test_a_running_server_does_not_replace_the_teacher_that_is_named(scripted, cities):
    def last_word(texts):
        return [[{"start": text.rindex(" ") + 1, "end": len(text), "label": "city"}] for text in texts]

    with listed(RunningServer(scripted.url, scripted.name, "scripted", ready=True)):
        distilled = distill(Study(unlabelled="texts.txt", systems=[last_word]))
    assert (distilled.teacher, scripted.received) == ("function:last_word", [])


def test_the_crf_learns_from_a_silver_file_beside_its_sample_of_gold(client, cities):
    Path("silver.jsonl").write_text("".join(record(f"rooms in {city}", city) for city in ["borar", *CITIES]))
    words = ("--systems", "crf", "--silver", "silver.jsonl", "--per-label", 2, "--out", "run", "--json")
    result = client("evaluate", *cities, *words).json
    assert scores(result, "test") == {"crf per-label=2 with silver": 100}
    assert max(each["micro_f1"] for each in result["floors"]) < 50
    assert "also learned 60 model-labelled sentences" in " ".join(result["notes"])
    Path("silver.jsonl").unlink()
    assert found_in(client, "--run", "run") == "zanzi"


def test_a_silver_file_whose_teacher_saw_test_is_not_scored_there(client, cities):
    client("extract", "texts.txt", *cities, "--system", "crf", "--out", "silver.jsonl")
    result = client("evaluate", *cities, "--systems", "crf", "--silver", "silver.jsonl", exit_code=2)
    assert "teacher that labelled the silver data" in result.stderr


def test_a_dry_run_of_extract_counts_what_is_then_sent(client, scripted, cities):
    words = ("extract", "texts.txt", *cities, "--preset", "fast", "--url", scripted.url, "--prices", "1,2")
    shown = client(*words, "--dry-run", "--out", "found.jsonl").stdout
    assert "31 requests" in shown
    assert "That costs about 0.00" in shown
    assert not (scripted.received or Path("found.jsonl").exists())
    client(*words)
    assert len(scripted.asked) == 31


def test_extract_with_labelled_data_alone_trains_a_tagger(client, cities, monkeypatch):
    monkeypatch.setattr("slotbench.client.systems.encoder.choice.missing_libraries", lambda: ["torch"])
    assert found_in(client, *cities) == "zanzi"
