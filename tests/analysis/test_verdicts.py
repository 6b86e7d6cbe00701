"""What is said about a run, and what is compared with what."""

import json

import pytest

from slotbench.analysis import analyse


@pytest.fixture
def built(hundred):
    return hundred()


def test_a_clear_winner_is_named(built):
    built.scoring("kv", 90).scoring("json", 60).scoring("xml", 50)
    assert analyse(built.results()).verdicts == [
        "m on trips test: kv wins with 90.0 micro F1, significantly better than every other recipe "
        "(+30.0 over json)."
    ]


def test_a_close_rival_is_named(built):
    built.scoring("kv", 70).scoring("json", range(10, 78)).scoring("xml", [])
    (verdict,) = analyse(built.results()).verdicts
    assert verdict.endswith("kv scores highest (70.0 micro F1) but is not significantly better than json.")


@pytest.mark.parametrize(
    ("floor", "words"),
    [
        (range(40), "it beats the copy baseline by 30.0"),
        (range(10, 78), "it does not beat the copy baseline significantly (+2.0)"),
        (range(70), "it does not beat the copy baseline (+0.0)"),
        (range(95), "it does not beat the copy baseline (-25.0, significantly worse)"),
    ],
)
def test_the_verdict_holds_the_model_against_the_floor(built, floor, words):
    built.scoring("kv", 70).scoring("floor", floor, model=None)
    assert analyse(built.results()).verdicts[0].endswith(f"; {words}.")


def test_a_higher_floor_from_other_examples_is_not_passed_over(built):
    built.scoring("kv", 70).scoring("floor", 40, model=None)
    built.scoring("floor covering", 90, model=None, examples="covering-10")
    assert analyse(built.results()).verdicts[0].endswith("floor covering, with no model, scores 90.0.")


def test_comparisons_use_only_shared_sentences(built):
    # xml has the higher score, but only because it lacks the hard half.
    built.scoring("kv", 50).scoring("xml", 40, answered=range(50))
    report = analyse(built.results())
    assert report.cells.select("name", "micro_f1", "best").rows() == [("kv", 50, True), ("xml", 80, False)]
    pair = report.comparisons.select("a", "sentences", "delta", "complete").row(0)
    assert pair == ("m/trips/test/kv", 50, 20, False)


def test_cells_with_no_sentence_in_common_are_not_compared(built):
    built.scoring("kv", 50, range(50)).scoring("xml", [], range(50, 100))
    report = analyse(built.results())
    assert report.comparisons.is_empty()
    assert "wins" not in report.verdicts[0]


def test_an_incomplete_run_is_marked_wherever_it_is_shown(built):
    built.scoring("kv", 70).scoring("json", 60)
    built.scoring("kv grammar", 40, range(50)).scoring("json grammar", 65)
    report = analyse(built.results())
    printed = report.to_dict()
    assert not printed["complete"]
    assert [(cell["name"], cell["failed"]) for cell in printed["cells"] if not cell["complete"]] == [
        ("kv grammar", 50)
    ]
    assert "incomplete: 50 of 400 replies are missing" in report.verdicts[0]
    unmarked = [
        name for name, table in report.tables.items() if "incomplete" not in f"{table.rows()}{table.note}"
    ]
    assert unmarked == []


def test_a_run_with_no_replies_still_has_a_report(built, tmp_path):
    report = analyse(built.cell("kv", {}).cell("xml", {}).cell("floor", {}, model=None).results())
    assert report.verdicts[0].endswith("no replies, so no scores.")
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["cells"][0]["micro_f1"] is None
    assert report.export(tmp_path)
    report.write_html(tmp_path / "report.html")
    assert "This run is incomplete" in (tmp_path / "report.html").read_text()


def test_a_run_with_no_cells_is_empty(study, tmp_path):
    report = analyse(study().results())
    assert (report.verdicts, report.to_dict()["cells"]) == ([], [])
    report.write_html(tmp_path / "report.html")


def test_models_are_compared_by_their_best_recipes(built):
    for model, kv, xml in [("big", 90, 80), ("small", 30, 50)]:
        built.scoring("kv", kv, model=model).scoring("xml", xml, model=model)
    between = analyse(built.results()).comparisons.filter(kind="model")
    assert between.select("a", "b", "delta").rows() == [("big/trips/test/kv", "small/trips/test/xml", 40)]


def test_json_has_the_documented_keys(built):
    built.scoring("kv", 70).scoring("floor", 40, model=None)
    printed = json.loads(json.dumps(analyse(built.results()).to_dict(), allow_nan=False))
    keys = "id model data split recipe format decoding retrieval sentences failed truncated valid_rate"
    assert {*keys.split(), "micro_f1", "macro_f1", "micro_ci"} <= printed["cells"][0].keys()
    assert printed["floors"][0].keys() == printed["cells"][0].keys()
    assert {"a", "b", "delta", "ci", "significant"} <= printed["comparisons"][0].keys()


def test_an_unknown_metric_is_refused(built):
    with pytest.raises(ValueError, match="use one of micro, macro, sentence"):
        analyse(built.results(), metric="weighted")


def test_equal_scores_are_called_a_tie(built):
    built.scoring("kv", 70).scoring("json", range(10, 80))
    assert analyse(built.results()).verdicts == ["m on trips test: json and kv tie at 70.0 micro F1."]


def test_a_lead_on_under_six_sentences_is_explained(built):
    report = analyse(built.scoring("kv", 70).scoring("json", 65).results())
    assert report.comparisons["ci"][0][0] > 0
    assert "better than json (they differ on only 5 sentences, and it takes 6" in report.verdicts[0]


def test_a_pair_is_a_formats_win_only_if_nothing_else_differs(built, tmp_path):
    built.scoring("kv", 90, settings={"temperature": "0"})
    report = analyse(built.scoring("json", 50, settings={"temperature": "1"}).results())
    assert report.comparisons.select("kind", "differs").rows() == [("other", ["format", "temperature"])]
    assert report.tables["comparisons"].frame["differs"].to_list() == ["format, temperature"]
    assert "formats" not in report.tables
    report.export(tmp_path, ["csv"])
    assert '"format, temperature"' in (tmp_path / "all_comparisons.csv").read_text()


def test_examples_from_another_seed_are_a_difference_too(built):
    built.scoring("kv", 90, settings={}).scoring("json", 50, settings={}, examples="random-1")
    assert analyse(built.results()).comparisons["differs"].to_list() == [["format", "examples"]]


def test_format_tables_survive_two_templates(built):
    for template, kv in [("short", 90), ("long", 51)]:
        for name, right in [("kv", kv), ("json", 50)]:
            built.scoring(f"{name} free {template}", right, settings={"template": template})
    frame = analyse(built.results()).tables["formats"].frame
    assert frame.select("setting", "json", "kv").rows() == [
        ("test, free, template=long", "50.00", "51.00"),
        ("test, free, template=short", "50.00*", "90.00*"),
    ]


def test_a_system_without_a_model_is_a_candidate_beside_each_model(built):
    built.scoring("kv", 70, model="big").scoring("kv", 40, model="small")
    report = analyse(built.scoring("crf", 90).scoring("encoder", []).results())
    assert (len(report.cells), len(report.floors)) == (4, 0)
    assert report.comparisons["kind"].sort().to_list() == ["model", *["system"] * 5]
    assert report.cells.filter("best")["name"].to_list() == ["crf"]
    between, big, _ = report.verdicts
    assert between.endswith("(+30.0); crf, with no language model, beats it by 20.0.")
    assert big.startswith("big on trips test: crf wins with 90.0 micro F1, significantly better than every")


def test_systems_alone_get_a_verdict_and_every_table(built, tmp_path):
    built.scoring("crf", 90).scoring("copy", 50, baseline=True)
    report = analyse(built.scoring("predictions spacy", 70).results())
    assert report.verdicts == [
        "On trips test: crf wins with 90.0 micro F1, significantly better than predictions spacy (+20.0); "
        "it beats the copy baseline by 40.0."
    ]
    assert report.tables["scores"].frame["recipe"].to_list() == ["crf", "predictions spacy", "copy"]
    report.write_html(tmp_path / "report.html")


def test_the_crf_baseline_stands_under_every_cell_with_its_training_data(built):
    built.scoring("kv", 70).scoring("xml", 60, examples="random-5")
    built.scoring("json", 50, settings={"per_label": "10"})
    report = analyse(built.scoring("crf", 95, baseline=True).results())
    assert report.comparisons.filter(kind="floor")["delta"].to_list() == [-25, -35]
    assert report.floors["name"].to_list() == ["crf"]
    assert report.verdicts[0].endswith(
        "the CRF baseline beats it by 25.0, and needs no language model (choose it with --systems crf)."
    )


def test_other_samples_of_train_are_not_rivals(built):
    built.scoring("kv", 70).scoring("xml", 50)
    built.scoring("kv free 20", 95, train_size=20)
    report = analyse(built.scoring("kv free again", 90, repeat=1).results())
    assert report.comparisons["delta"].to_list() == [20]
    assert "kv wins with 70.0 micro F1, significantly better than xml (+20.0)" in report.verdicts[0]
