"""Why a system loses: confusions between labels, and the breakdown of a difference in F1."""

import pytest

from slotbench.analysis import analyse

KV, XML = "m/trips/test/kv", "m/trips/test/xml"


def test_a_planted_confusion_is_counted_and_named(built):
    answers = [[("date" if n < 12 else "city", f"x{n}")] * (n < 97) for n in range(100)]
    report = analyse(built.scoring("kv", 100).cell("xml", answers).results())
    assert report.to_dict()["confusions"] == [{"cell": XML, "gold": "city", "predicted": "date", "count": 12}]
    assert report.explanations == [
        "On trips test: xml trails kv by 13.7 micro F1. The main causes are `city` labelled as `date` "
        "(12.1 points) and missed `city` spans (1.6 points). "
        "The most frequent confusion of span labels: xml labels `city` as `date` 12 times."
    ]
    assert report.explanations[0] in report.conclusions
    assert report.tables["confusions"].frame.row(0)[2:] == ("xml", "city", "date", 12)


def test_each_error_has_one_cause_and_labels_keep_the_gold_spelling(study):
    gold = [("city", "New York"), ("date", "Monday"), ("person", "Bo"), ("airline", "KLM")]
    said = [("CITY", "York"), ("Person", "Monday"), ("date", "now"), ("colour", "red"), ("city", "Mars")]
    built = study().corpus([("New York Monday Bo KLM now red", gold)]).cell("kv", [[*said, gold[3]]])
    assert set(analyse(built.results()).error_causes.drop("cell").rows()) == {
        ("wrong_boundary", "city", "city", 1, 1),
        ("wrong_label", "date", "person", 1, 1),
        ("missed", "person", None, 0, 1),
        ("spurious", None, "date", 1, 0),
        ("unknown_label", None, "colour", 1, 0),
        ("not_in_sentence", None, "city", 1, 0),
    }


def test_a_value_under_an_unknown_label_is_a_confusion(study):
    built = study().corpus([("to Oslo", [("city", "Oslo")])]).cell("kv", [[("town", "Oslo")]])
    assert analyse(built.results()).error_causes.rows() == [(KV, "wrong_label", "city", "town", 1, 1)]


@pytest.mark.parametrize("match", ["pairs", "offsets", "partial"])
def test_the_shares_add_up_to_the_paired_difference(study, match):
    built = study().random_corpus(80).system("kv", 0.8).system("xml", 0.5, answered=range(10, 70))
    report = analyse(built.results(), match=match)
    assert report.breakdown(KV, XML)["share"].sum() == pytest.approx(report.comparisons["delta"].item())


def test_a_cause_that_both_have_equally_often_has_no_share(built):
    built.cell("kv", [[("city", f"x{n}")] * (n > 9) for n in range(100)])
    built.cell("xml", [[("city", f"x{n}"), *[("date", "to")] * (n > 79)] * (n > 9) for n in range(100)])
    report = analyse(built.results())
    shares = report.breakdown(KV, XML)
    assert shares.select("kind", "a", "b").rows() == [("spurious", 0, 20), ("missed", 10, 10)]
    assert shares["share"][1] == 0
    with pytest.raises(ValueError, match="not two cells"):
        report.breakdown(KV, "other")
