"""What is measured for each cell: recall, confidence, faults, and the spans that a guide decided."""

import numpy as np
import pytest
from scipy import stats

from slotbench.analysis import analyse

BOTH = [("city", "Oslo"), ("date", "May")]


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
    assert (
        "The recommended system finds 100% of the values that it saw in training, but only 10% of new values."
        in report.recommendations[0].notes
    )


def test_auroc_agrees_with_scipy_and_precision_follows_the_threshold(hundred, span):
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
    assert report.notes[0].endswith("This limits recall to 75.0, and F1 to about 85.7.")


def test_replies_without_an_answer_are_counted_by_cause(hundred):
    faults = {
        number: {"fault": fault} for number, fault in enumerate(["filtered", "unreadable", "unreadable"])
    }
    report = analyse(hundred().scoring("kv", 50, replies=faults).results())
    assert report.cells["errors"].item()["no_answer"] == 3
    assert report.notes == ("m on trips test: no answer in 3 of its replies (filtered: 1, unreadable: 2).",)


@pytest.fixture
def free(study):
    built = study().corpus([("to Oslo in May", BOTH)] * 40)
    return built.cell("kv", [BOTH[:1]] * 40).cell("floor", [BOTH[:1]] * 40, model=None)


def with_guided(free):
    unasked = {"settled": 2, "prompt_tokens": 0, "completion_tokens": 0, "reply": ""}
    replies = {number: unasked if number < 20 else {"settled": 1} for number in range(40)}
    replies[39] = {"settled": 1, "valid": False, "truncated": True}
    return analyse(free.cell("kv guided", [BOTH] * 40, replies=replies).results())


def test_the_models_share_leaves_out_settled_spans(free):
    report = with_guided(free)
    printed = report.to_dict()
    assert {cell["name"]: cell["model_share"] for cell in printed["cells"]} == {"kv": 1, "kv guided": 0.25}
    assert printed["floors"][0]["model_share"] is None
    assert report.tables["scores"].frame["model%"].to_list() == [25, 100, None]
    assert "With kv guided, the model decided 25% of the predicted spans" in report.verdicts[0]


def test_sentences_without_a_request_cost_nothing_and_are_not_valid_replies(free):
    guided = with_guided(free).cells.filter(decoding="guided").row(0, named=True)
    assert (guided["valid_rate"], guided["truncated_rate"]) == (19 / 20, 1 / 20)
    assert guided["tokens_per_sentence"] == 55


def test_the_share_is_not_shown_where_the_model_decides_everything(free):
    report = analyse(free.results())
    assert "model%" not in report.tables["scores"].frame.columns
    assert "decided" not in report.verdicts[0]


def test_the_models_share_stays_a_share_when_requests_are_rejected(free):
    replies = {number: {"settled": 2, "rejected": number < 30} for number in range(40)}
    report = analyse(free.cell("kv guided", [[]] * 30 + [BOTH] * 10, replies=replies).results())
    assert report.cells.filter(decoding="guided")["model_share"].item() == 0
