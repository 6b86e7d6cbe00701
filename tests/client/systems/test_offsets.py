"""What a system knows of a span's place reaches the output."""

import json

import pytest

from slotbench.client import Extractor, Model, Recipe, read_sentences
from slotbench.client.core import Prediction
from slotbench.client.systems.replies import with_confidences


@pytest.fixture
def spans(scripted, corpus_file):
    def extract(lines, text, reply, **settings):
        scripted.script = lambda body: reply
        examples = read_sentences(corpus_file("examples.jsonl", lines))
        [found] = Extractor(
            recipe=Recipe(**settings), examples=examples, model=Model(url=scripted.url)
        ).extract(text)
        return [(span.start, span.end) for span in found.spans]

    return extract


@pytest.mark.parametrize("threshold", [1, 0.001])
def test_a_guided_span_stays_where_the_guide_has_it(spans, scripted, threshold):
    lines = [f"gate {gate} boards at [{time}](time)" for gate in range(5, 9) for time in range(5, 9)]
    lines += ["[7](time) boards", "gate [7](time)"]
    assert spans(lines, "gate 7 boards at 7", "time: 7", decoding="guided", guide_threshold=threshold) == [
        (17, 18)
    ]
    assert len(scripted.asked) == (threshold < 1)


def test_a_value_goes_where_its_letter_case_is(spans):
    assert spans(["to [Oslo](city)"], "a nice day in Nice", "city: Nice") == [(14, 18)]


def test_a_repeat_gets_a_span_if_repeats_are_labelled_in_training(spans):
    assert spans(["[Rome](city) or [Rome](city)"], "Oslo or Oslo", "city: Oslo") == [(0, 4), (8, 12)]
    assert spans(["[Rome](city) or Rome"], "Oslo or Oslo", "city: Oslo") == [(0, 4)]


def test_a_long_text_is_cut_alike_when_it_is_scored_and_when_it_is_labelled(
    evaluate, client, corpus_file, scripted
):
    parts = [
        [f"Flight {day}{n} of the day leaves for [Oslo](city) at noon." for n in range(9)] for day in "ABC"
    ]
    corpus_file("parts.jsonl", [line for part in parts for line in part])
    train, test = (
        corpus_file("train.jsonl", map(" ".join, parts[:2])),
        corpus_file("test.jsonl", [" ".join(parts[2])]),
    )
    [cell] = evaluate("--train", train, "--test", test, "--formats", "kv", "--match", "offsets").json["cells"]
    scored = sorted(map(scripted.text_of, scripted.asked))
    assert (cell["sentences"], cell["micro_f1"], len(scored)) == (1, 100, 9 + 1)  # sentences, and a bridge
    assert max(len(turn["content"]) for turn in scripted.asked[0]["messages"][1:-1]) < 60
    scripted.received.clear()
    assert len(json.loads(client("extract", test, "--run", "run", "--cell", cell["id"]).stdout)["spans"]) == 9
    assert sorted(map(scripted.text_of, scripted.asked)) == scored


@pytest.mark.parametrize(
    "tokens",
    [
        [
            ("city", -1),
            (":", -9),
            (" Os", -2),
            ("lo", 0),
            ("\n", -0.5),
            ("day", 0),
            (": ", 0),
            ("Monday", -0.25),
        ],
        [
            ('[{"', -9),
            ("city", -1),
            ('": "', -9),
            ("Oslo", -2),
            ('"},', -0.5),
            (' {"day": "', 0),
            ("Monday", -0.25),
        ],
    ],
)
def test_a_confidence_is_the_probability_of_the_spans_own_tokens(tokens):
    found = with_confidences([Prediction("city", "Oslo"), Prediction("day", "Monday")], tokens)
    assert [each.confidence for each in found] == pytest.approx([2.718281828**-3.5, 2.718281828**-0.25])
