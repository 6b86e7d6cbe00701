"""Decodings in which the examples settle some spans before the model is asked."""

import pytest

from slotbench.analysis import analyse

BOTH = [("city", "Oslo"), ("date", "May")]


@pytest.fixture
def built(study):
    built = study().corpus([("to Oslo in May", BOTH)] * 40)
    return built.cell("kv", [BOTH[:1]] * 40).cell("floor", [BOTH[:1]] * 40, model=None)


def with_guided(built):
    unasked = {"settled": 2, "prompt_tokens": 0, "completion_tokens": 0, "reply": ""}
    replies = {number: unasked if number < 20 else {"settled": 1} for number in range(40)}
    replies[39] = {"settled": 1, "valid": False, "truncated": True}
    return analyse(built.cell("kv guided", [BOTH] * 40, replies=replies).results())


def test_the_models_share_leaves_out_settled_spans(built):
    report = with_guided(built)
    printed = report.to_dict()
    assert {cell["name"]: cell["model_share"] for cell in printed["cells"]} == {"kv": 1, "kv guided": 0.25}
    assert printed["floors"][0]["model_share"] is None
    assert report.tables["scores"].frame["model%"].to_list() == [25, 100, None]
    assert "baseline by 33.3; the model decided 25% of its spans" in report.verdicts[0]


def test_sentences_without_a_request_cost_nothing_and_are_not_valid_replies(built):
    guided = with_guided(built).cells.filter(decoding="guided").row(0, named=True)
    assert (guided["valid_rate"], guided["truncated_rate"]) == (19 / 20, 1 / 20)
    assert guided["tokens_per_sentence"] == 55


def test_the_share_is_not_shown_where_the_model_decides_everything(built):
    report = analyse(built.results())
    assert "model%" not in report.tables["scores"].frame.columns
    assert "decided" not in report.verdicts[0]


def test_the_models_share_stays_a_share_when_requests_are_rejected(built):
    replies = {number: {"settled": 2, "rejected": number < 30} for number in range(40)}
    report = analyse(built.cell("kv guided", [[]] * 30 + [BOTH] * 10, replies=replies).results())
    assert report.cells.filter(decoding="guided")["model_share"].item() == 0
