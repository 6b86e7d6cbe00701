"""What lies behind a score: kinds of gold, confidence, lenient reading and faults."""

import numpy as np
import pytest
from scipy import stats

from slotbench.analysis import analyse


def span(value, start, confidence, label="city"):
    return {
        "label": label,
        "value": value,
        "start": start,
        "end": start + len(value),
        "confidence": confidence,
    }


def test_recall_is_split_by_whether_training_had_the_value(study):
    pairs = [("city", "Oslo"), ("date", "May"), ("person", "Ann")]
    built = study().corpus([("none", []), *[("Ann to Oslo in May", pairs)] * 10])
    seen = {number: {"seen": [True, False, False] * bool(number)} for number in range(11)}
    report = analyse(
        built.cell("kv", [[], pairs, *[pairs[:1]] * 9], replies=seen).cell("xml", [[]] * 11).results()
    )
    keys = ("seen_values", "seen_value_recall", "new_values", "new_value_recall")
    assert report.cells.select(keys).rows() == [(10, 100, 20, 10), (None,) * 4]
    assert report.main_tables[0].frame.select("seen", "new").row(0) == (100, 10)
    assert "it finds 100% of the values seen in training, but 10% of new ones" in report.verdicts[0]


def test_auroc_agrees_with_scipy_and_precision_follows_the_threshold(hundred):
    random = np.random.default_rng(0)
    right, wrong = random.integers(4, 9, 60) / 8, random.integers(0, 6, 40) / 8
    spans = [span(f"x{n}", 3, each) for n, each in enumerate(right)] + [span("to", 0, each) for each in wrong]
    built = hundred().scoring("crf", 0, replies={n: {"mentions": [each]} for n, each in enumerate(spans)})
    report = analyse(built.scoring("kv", 50).results())
    expected = stats.mannwhitneyu(right, wrong).statistic / (60 * 40)
    assert report.cells["confidence_auroc"].to_list() == [None, pytest.approx(expected)]
    kept = 60 + (wrong >= 0.5).sum()
    assert report.confidence.filter(min_confidence=0.5).row(0)[2:] == pytest.approx((kept / 100, 6000 / kept))
    assert report.tables["confidence"].frame["precision"].to_list()[::4] == [60, 100]


def test_the_cost_of_not_nesting_is_stated(study):
    inner = [("city", "Oslo"), ("person", "Ann")]
    built = study().corpus([("Ann Oslo Air in May", [("airline", "Ann Oslo Air"), *inner, ("date", "May")])])
    built.cell("kv", [inner]).cell("crf", [inner[:1]], model=None, system="crf", baseline=True, nests=False)
    report = analyse(built.results())
    assert report.cells.select("nested_recall", "recall_ceiling").row(0) == (pytest.approx(200 / 3), None)
    assert report.floors["recall_ceiling"].item() == 75
    assert report.notes[0].endswith("at least 25.0% of the gold spans, and caps F1 at about 85.7.")


def test_what_a_score_owes_to_lenient_reading(hundred):
    built = hundred().scoring("kv", 100, replies={number: {"valid": False} for number in range(75)})
    report = analyse(built.scoring("json", 50).results())
    assert report.tables["leniency"].frame.select("recipe", "strict F1", "owed").rows() == [
        ("json", 50, 0),
        ("kv", 40, 60),
    ]
    assert report.cells["strict_macro_f1"].to_list() == [50, 40]


def test_replies_without_an_answer_are_counted_by_cause(hundred):
    faults = {
        number: {"fault": fault} for number, fault in enumerate(["filtered", "unreadable", "unreadable"])
    }
    report = analyse(hundred().scoring("kv", 50, replies=faults).results())
    assert report.cells["errors"].item()["no_answer"] == 3
    assert report.notes == ("m on trips test: no answer in 3 of its replies (filtered: 1, unreadable: 2).",)


@pytest.mark.parametrize("guide", [{"system": "crf"}, {"system": "counts", "decoding": "guided"}])
def test_guided_cells_are_set_out_by_the_share_sent(hundred, guide):
    built = (
        hundred().scoring("copy", 30, baseline=True).scoring("alone", 60, model=None, baseline=True, **guide)
    )
    for sent, right in [(50, 80), (10, 70)]:
        unsent = {number: {"settled": 1, "prompt_tokens": 0} for number in range(sent, 100)}
        built.scoring(
            f"kv guided {sent}",
            right,
            replies=unsent,
            settings={"guide": guide["system"], "guide_threshold": sent},
        )
    frame = analyse(built.results()).tables["guidance"].frame
    assert frame.select("sent%", "F1", "gain").rows() == [(10, 70, 10), (50, 80, 20)]


def test_gold_is_suspect_where_different_systems_agree_against_it(hundred):
    sure = {97: span("x97", 3, 0.9, "date"), 98: span("to", 0, 0.99), 99: span("to", 0, 0.5)}
    built = hundred().scoring("kv", 98, replies={97: {"mentions": [sure[97] | {"confidence": None}]}})
    assert analyse(built.scoring("json", 90).results()).suspect_gold.is_empty()
    built.scoring("crf", 80, baseline=True, replies={n: {"mentions": [each]} for n, each in sure.items()})
    found = analyse(built.scoring("encoder", [96]).results()).suspect_gold
    assert found.select("sentence", "label", "value", "gold").rows() == [
        (98, "city", "to", None),
        (97, "date", "x97", "city: x97"),
    ]


def test_a_notebook_shows_the_verdict_and_keeps_text_as_text(hundred):
    shown = analyse(hundred().scoring("kv", 50, model="<b>").results(notes=("<img>",)))._repr_html_()
    assert shown.index("kv scores 50.0 micro F1") < shown.index("<td>50.0</td>")
    assert "<b>" not in shown
    assert "<img>" not in shown
