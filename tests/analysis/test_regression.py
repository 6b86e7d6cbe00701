import json
from dataclasses import replace

import polars as pl
import pytest

from slotbench.analysis import check_regression


@pytest.fixture(scope="module")
def before(hundred):
    return hundred().scoring("kv", 90).results()


@pytest.mark.parametrize(
    ("right", "answered", "tolerance", "outcome"),
    [
        (70, range(100), 0.5, "worse"),
        (70, range(100), 20, "too few"),
        (70, range(100), 30, "not worse"),
        (90, range(100), 0, "not worse"),
        (100, range(100), 0.5, "not worse"),
        (89, range(100), 0.5, "not worse"),
        (85, range(100), 0.5, "too few"),
        (90, range(20), 0.5, "too few"),
        (0, range(20), 0.5, "worse"),
    ],
)
def test_the_check_passes_only_if_it_can_tell_and_finds_no_loss(
    hundred, before, right, answered, tolerance, outcome
):
    after = hundred().scoring("kv", right, answered, model="new").results()
    regression = check_regression(before, after, tolerance=tolerance)
    assert ([check.outcome for check in regression.checks], regression.failed) == (
        [outcome],
        outcome != "not worse",
    )
    assert regression.summary.startswith("Too few sentences to tell") == (outcome == "too few")


def test_the_summary_gives_both_scores_and_their_difference(hundred, before):
    assert check_regression(before, hundred().scoring("kv", 70).results()).summary == (
        "Worse: m with kv scores 70.0 micro F1 on 100 sentences of trips test. In the earlier run, it scored "
        "90.0 on the same sentences. The change is -20.0 (interval -27.0 to -13.0). "
        "The drop is significantly larger than the tolerance of 0.5."
    )


def test_sentences_are_paired_by_text_and_what_broke_is_named(hundred, before):
    after = hundred().scoring("kv", [*range(70), 95]).results()
    turned = {
        name: getattr(after, name).with_columns(sentence=99 - pl.col("sentence"))
        for name in ("sentences", "predictions")
    }
    regression = check_regression(before, replace(after, **turned))
    (check,) = json.loads(json.dumps(regression.to_dict()))["checks"]
    assert (check["delta"], len(check["broken"])) == (-19, 20)
    assert check["broken"][0] == {"sentence": 10, "text": "to x89", "lost": "city: x89", "added": "city: to"}
    assert check["labels"] == [
        {"label": "city", "gold": 100, "f1_before": 90, "f1_after": 71, "new_errors": 38}
    ]
    assert [len(table.frame) for table in regression.tables.values()] == [1, 10]


def test_both_runs_are_scored_against_the_later_gold(study, before):
    corrected = study().corpus([(f"to x{n}", [("city", "to")]) for n in range(100)], data="fixed")
    after = corrected.cell("kv", [[("city", f"x{n}" if n < 90 else "to")] for n in range(100)], data="fixed")
    (check,) = check_regression(before, after.results()).checks
    assert (check.before, check.after) == (10, 10)


def test_a_cell_meets_its_own_recipe_and_a_new_recipe_meets_the_best_one_left(hundred):
    before = (
        hundred().scoring("crf", 95).scoring("kv", 80).scoring("xml", 40).scoring("copy", 9, baseline=True)
    )
    after = (
        hundred().scoring("crf", 95).scoring("json", 60).scoring("bio", 30).scoring("copy", 0, baseline=True)
    )
    regression = check_regression(before.results(), after.results())
    assert [(check.name, check.against, check.outcome) for check in regression.checks] == [
        ("crf", "crf", "not worse"),
        ("m with json", "m with kv", "worse"),
    ]
    assert regression.summary.endswith("no matching system: m with bio on trips test.")


def test_runs_that_share_no_sentence_are_refused(study, before):
    with pytest.raises(ValueError, match="share no sentence"):
        check_regression(before, study().corpus([("other", [])]).cell("kv", [[]]).results())


@pytest.mark.parametrize("tolerance", [-1, float("nan")])
def test_a_senseless_tolerance_is_refused(before, tolerance):
    with pytest.raises(ValueError, match="tolerance"):
        check_regression(before, before, tolerance=tolerance)
