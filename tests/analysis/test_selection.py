"""Selection on dev."""

import json
from dataclasses import replace

import pytest

from slotbench.analysis import Selection, analyse
from slotbench.analysis.selection import choose, slice_size


@pytest.mark.parametrize(
    ("dev_size", "fraction", "size"),
    [(700, 0.2, 140), (300, 0.2, 100), (60, 0.2, 60), (3000, 0.07, 210), (9, 1, 9)],
)
def test_a_slice_is_the_fraction_but_not_tiny(dev_size, fraction, size):
    assert slice_size(dev_size, fraction) == size


@pytest.mark.parametrize("fraction", [0, -0.1, 20, float("nan")])
def test_a_fraction_outside_0_to_1_is_refused(fraction):
    with pytest.raises(ValueError, match="dev fraction"):
        slice_size(500, fraction)


@pytest.mark.parametrize("metric", ["micro", "macro", "sentence"])
def test_a_clear_winner_is_named_with_confidence(study, metric):
    results = study().on_dev(json=0.6, kv=0.9, xml=0.5).results()
    selection = choose(results, metric=metric)
    assert (selection.winner.format, selection.tie) == ("kv", False)
    assert selection.winner.chance_best > 0.99
    assert selection.winner.expected_loss < 0.01
    assert selection.winner.f1 == analyse(results).cells[f"{metric}_f1"].max()
    assert "significantly better" in selection.summary


def test_a_near_tie_picks_the_best_and_names_the_cheapest(study):
    built = study().corpus([(f"to x{n}", [("city", f"x{n}")]) for n in range(100)], split="dev")
    for name, right, tokens in [("json", range(71), 200), ("kv", range(10, 80), 120), ("xml", range(10), 50)]:
        answers = [[("city", f"x{n}" if n in right else "to")] for n in range(100)]
        built.cell(name, answers, split="dev", tokens=tokens)
    selection = choose(built.results())
    assert (selection.winner.name, selection.tie, selection.cheapest.name) == ("json", True, "kv")
    # The lead is 1 with a standard error of 4.36; these are the normal distribution's figures for that.
    assert selection.winner.chance_best == pytest.approx(0.59, abs=0.04)
    assert selection.winner.expected_loss == pytest.approx(1.28, abs=0.15)
    assert sum(candidate.chance_best for candidate in selection.candidates) == pytest.approx(1)
    assert "not significantly better than kv. The cheapest of these candidates is kv" in selection.summary


def test_equal_scores_go_to_the_cheaper_candidate(study):
    built = study().corpus([("to Oslo", [("city", "Oslo")])] * 20, split="dev")
    built.cell("json", [[("city", "Oslo")]] * 20, split="dev", tokens=200)
    built.cell("xml", [[("city", "Oslo")]] * 20, split="dev", tokens=150)
    selection = choose(built.results())
    assert (selection.winner.name, selection.winner.chance_best, selection.tie) == ("xml", 0.5, True)


def test_neither_test_nor_a_baseline_is_chosen_from(study):
    built = study().on_dev(json=0.8, kv=0.6).system("floor", 1, model=None, split="dev")
    on_dev = choose(built.results())
    results = built.random_corpus(50).system("json", 0.1).system("kv", 1).results()
    assert choose(results) == on_dev
    assert on_dev.winner.name == "json"
    with pytest.raises(ValueError, match="dev cells"):
        choose(replace(results, cells=results.cells.filter(split="test")))


def test_a_selection_survives_json_and_reaches_the_report(study):
    results = study().on_dev(json=0.8, kv=0.7).results()
    selection = choose(results)
    stored = json.loads(json.dumps(selection.to_dict(), allow_nan=False))
    assert Selection.from_dict(stored) == selection
    assert {"model", "data", "recipe", "format", "decoding", "tie", "cell"} <= stored.keys()
    report = analyse(results, selections=[selection])
    assert report.to_dict()["selected"] == [stored]
    assert report.tables["selection"].frame["outcome"][0] == "chosen"
    assert report.recommendations[0].cell == selection.winner.cell
    assert "selected" not in analyse(results).to_dict()


def test_a_choice_from_missing_replies_says_so(study):
    built = study().on_dev(json=0.8).system("kv", 0.7, split="dev", answered=range(100))
    selection = choose(built.system("xml", 0.9, split="dev", answered=[]).results())
    assert not selection.complete
    assert "incomplete" in selection.summary


def test_a_system_without_a_model_can_be_chosen_but_no_baseline(study):
    results = study().on_dev(kv=0.6).taggers(crf=0.9, copy=1).results()
    selection = choose(results)
    keys = ("model", "system", "format", "decoding")
    assert [selection.to_dict()[key] for key in keys] == ["m", "crf", None, None]
    assert [each.name for each in selection.candidates] == ["crf", "kv"]
    assert selection.summary.startswith("m on trips: chose crf")


def test_a_tagger_is_the_cheapest_of_a_tie(study):
    assert "candidates is crf (no tokens)" in choose(study().on_dev(kv=1).taggers(crf=1).results()).summary


def test_a_selection_that_0_1_stored_still_loads(study):
    selection = choose(study().on_dev(json=0.8, kv=0.7).results())
    stored = selection.to_dict()
    del stored["match"], stored["system"]
    for candidate in stored["candidates"]:
        del candidate["system"], candidate["sentences_per_second"]
    assert Selection.from_dict(stored) == selection


def test_offsets_tell_a_value_in_the_wrong_place(study):
    built = study().corpus([("gate 7 at 7", [("date", "7")])] * 10, split="dev")
    late = {n: {"mentions": [{"label": "date", "value": "7", "start": 10, "end": 11}]} for n in range(10)}
    built.cell("kv", [[]] * 10, replies=late, split="dev")
    results = built.cell("xml", [[("Date", "7")]] * 9 + [[]], split="dev").results()
    assert [choose(results, match=match).winner.name for match in ("pairs", "offsets")] == ["kv", "xml"]
    report = analyse(results, match="offsets", selections=[choose(results)])
    assert report.cells["recall"].to_list() == [0, 90]
    assert "match:offsets|" in report.cells["signature"][0]
    assert report.recommendations[0].name == "xml"
