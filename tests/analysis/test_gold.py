"""Likely errors in the gold."""

import pytest

from slotbench.analysis import analyse


def test_gold_is_suspect_where_different_systems_agree_against_it(hundred, span):
    sure = {97: span("x97", 3, 0.9, "date"), 98: span("to", 0, 0.99), 99: span("to", 0, 0.5)}
    built = hundred().scoring("kv", 98, replies={97: {"mentions": [sure[97] | {"confidence": None}]}})
    assert analyse(built.scoring("json", 90).results()).suspect_gold.is_empty()
    built.scoring("crf", 80, baseline=True, replies={n: {"mentions": [each]} for n, each in sure.items()})
    found = analyse(built.scoring("encoder", [96]).results()).suspect_gold
    assert found.select("sentence", "label", "value", "gold").rows() == [
        (98, "city", "to", None),
        (97, "date", "x97", "city: x97"),
    ]


def test_a_gold_span_is_suspect_if_no_system_finds_it_and_its_words_are_usually_unlabelled(built):
    built.sentences["trips", "test"][7]["gold"].append({"label": "date", "value": "to", "start": 0, "end": 2})
    # Both also miss x99, but a word that occurs once may well be a name.
    answers = [[("city", f"x{number}")] * (number < 99) for number in range(100)]
    report = analyse(built.cell("kv", answers).cell("kv", answers, model="other").results())
    assert report.suspect_gold.select("sentence", "kind", "label", "gold", "confidence").rows() == [
        (7, "extra", None, "date: to", 0.99)
    ]
    assert report.conclusions[-1] == (
        "The gold annotation of trips test has 1 likely error in 100 sentences. "
        "To look for errors, slotbench compared it with the predictions of m with kv and other with kv."
    )


def test_a_lone_tagger_must_be_very_sure_and_not_contradict_the_usual_label(study, span):
    values = ["Oslo"] * 20 + ["May", "June"]
    built = study().corpus([(f"to {value}", [("city", value)]) for value in values])
    said = {n: [span(value, 3, 0.99)] for n, value in enumerate(values)}
    said |= {0: [span("Oslo", 3, 0.99, "date")], 20: [span("May", 3, 0.99, "date")]}
    said[21] = [span("June", 3, 0.9, "date")]
    replies = {number: {"mentions": mentions} for number, mentions in said.items()}
    built.cell("crf", [[]] * 22, model=None, system="crf", replies=replies)
    assert analyse(built.results()).suspect_gold.select("value", "kind").rows() == [("May", "wrong_label")]


@pytest.mark.parametrize(("wrong", "suspects"), [(1, 1), (5, 0)])
def test_a_lone_encoder_must_also_be_accurate(study, span, wrong, suspects):
    built = study().corpus([(f"to City{n}", [("city", f"City{n}")]) for n in range(20)])
    replies = {
        n: {"mentions": [span(f"City{n}", 3, 0.99, "date" if n < wrong else "city")]} for n in range(20)
    }
    built.cell("encoder", [[]] * 20, model=None, system="encoder", replies=replies)
    assert len(analyse(built.results()).suspect_gold) == suspects
