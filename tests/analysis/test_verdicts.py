"""What the verdicts say."""

import pytest

from slotbench.analysis import analyse


def test_a_clear_winner_is_named(built):
    built.scoring("kv", 90).scoring("json", 60).scoring("xml", 50)
    assert analyse(built.results()).verdicts == [
        "m on trips test: kv is the best recipe, at 90.0 micro F1. "
        "It is significantly better than every other recipe (+30.0 over the runner-up, json)."
    ]


def test_a_close_rival_is_named(built):
    built.scoring("kv", 70).scoring("json", range(10, 78)).scoring("xml", [])
    (verdict,) = analyse(built.results()).verdicts
    assert verdict.endswith("at 70.0 micro F1. It is not significantly better than json (+2.0).")


@pytest.mark.parametrize(
    ("floor", "words"),
    [
        (range(40), "beats the baseline copy by 30.0 points"),
        (range(10, 78), "beats the baseline copy by 2.0 points, which is not significant"),
        (range(70), "ties with the baseline copy"),
        (range(95), "trails the baseline copy by 25.0 points"),
    ],
)
def test_the_verdict_compares_the_model_with_the_baseline(built, floor, words):
    built.scoring("kv", 70).scoring("copy", floor, baseline=True)
    assert analyse(built.results()).verdicts[0].endswith(f". kv {words}.")


def test_a_better_baseline_from_other_examples_is_not_passed_over(built):
    built.scoring("kv", 70).scoring("floor", 40, model=None)
    built.scoring("floor covering", 90, model=None, examples="covering-10")
    assert analyse(built.results()).recommendations[0].name == "floor covering"


def test_equal_scores_are_called_a_tie(built):
    built.scoring("kv", 70).scoring("json", range(10, 80))
    assert analyse(built.results()).verdicts[0].endswith("at 70.0 micro F1. It ties with kv.")


def test_a_lead_on_under_six_sentences_is_explained(built):
    report = analyse(built.scoring("kv", 70).scoring("json", 65).results())
    assert report.comparisons["ci"][0][0] > 0
    assert "better than json (+5.0, but they differ on only 5 sentences)" in report.verdicts[0]


def test_a_system_without_a_model_is_a_candidate_beside_each_model(built):
    built.scoring("kv", 70, model="big").scoring("kv", 40, model="small")
    report = analyse(built.scoring("crf", 90).scoring("encoder", []).results())
    assert (len(report.cells), len(report.floors)) == (4, 0)
    assert report.comparisons["kind"].sort().to_list() == ["model", *["system"] * 5]
    assert report.cells.filter("best")["name"].to_list() == ["crf"]
    between, big, _ = report.verdicts
    assert between.endswith("significantly better than small with kv (+30.0).")
    assert big.endswith("kv trails crf by 20.0 points.")


def test_systems_alone_get_a_verdict_and_every_table(built, tmp_path):
    built.scoring("crf", 90).scoring("copy", 50, baseline=True)
    report = analyse(built.scoring("predictions spacy", 70).results())
    assert report.verdicts == [
        "On trips test: crf is the best candidate, at 90.0 micro F1. "
        "It is significantly better than predictions spacy (+20.0). "
        "crf beats the baseline copy by 40.0 points."
    ]
    assert report.tables["scores"].frame["recipe"].to_list() == ["crf", "predictions spacy", "copy"]
    report.write_html(tmp_path / "report.html")


def test_constrained_decoding_is_a_finding_of_its_own(built):
    built.scoring("kv free", 50).scoring("kv grammar", 70).scoring("xml free", 61).scoring("xml grammar", 60)
    (verdict,) = analyse(built.results()).verdicts
    assert verdict.endswith(
        "Compared with free decoding, grammar decoding changes F1 by between -1.0 and +20.0 points. "
        "Of these 2 changes, 1 is significant."
    )


def test_a_tuned_model_is_compared_with_its_base_in_the_chosen_metric(built):
    for row in built.sentences["trips", "test"]:
        row["intent"] = "go"
    for model, base, right in [("base", None, 60), ("tuned", "base", 90)]:
        replies = {number: {"intent": "go"} for number in range(right)}
        built.scoring("kv", 50, model=model, base_model=base, intents=True, replies=replies)
    verdict = analyse(built.results(), metric="intent").verdicts[-1]
    assert "90.0 intent accuracy, and base with kv scores 60.0. Tuning changes accuracy by +30.0" in verdict
