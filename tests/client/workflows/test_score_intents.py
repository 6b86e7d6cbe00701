import json
from dataclasses import replace
from pathlib import Path

import pytest

from slotbench.client import InputError, Sentence, Span, score

OSLO = (Span(7, 11, "city"),)
GOLD = [
    Sentence("fly to Oslo", OSLO, intent="fly"),
    Sentence("run to Oslo", OSLO, intent="run"),
    Sentence("yes", intent="affirm"),
    Sentence("no", intent="deny"),
    Sentence("hmm"),
]


def test_a_frame_needs_the_intent_and_every_span_and_no_intent_is_wrong():
    predicted = [GOLD[0], replace(GOLD[1], spans=()), replace(GOLD[2], intent=None), *GOLD[3:]]
    result = score(GOLD, predicted, intents=True)
    assert (result.intent_sentences, result.intent_accuracy, result.frame_accuracy) == (4, 75, 50)
    assert "--intents scores them" in score(GOLD, predicted).notes[-1]


@pytest.mark.parametrize("output", ["jsonl", "rasa"])
def test_the_accuracies_and_intervals_are_those_of_evaluate(client, output):
    for split in ("train", "test"):
        Path(f"{split}.jsonl").write_text(client("data", "demo", "--split", split, "--jsonl").stdout)
    words = ("--data", "train.jsonl", "--system", "crf", "--intents", "--output", output)
    client("extract", "test.jsonl", *words, "--out", "pred.jsonl")
    words = ("--train", "train.jsonl", "--test", "test.jsonl", "--baselines", "none", "--intents", "--json")
    [cell] = client("evaluate", *words, "--predictions", "pred.jsonl").json["cells"]
    words = ("score", "--gold", "test.jsonl", "--pred", "pred.jsonl", "--intents")
    scored = client(*words, "--json").json
    assert 0 < scored["frame_accuracy"] < scored["intent_accuracy"] < 100
    for key in ("intent_sentences", "intent_accuracy", "frame_accuracy", "intent_ci", "frame_ci"):
        assert scored[key] == pytest.approx(cell[key])
    assert f"{scored['frame_accuracy']:.2f}" in client(*words).stdout


def test_texts_with_intents_and_no_span_are_scored(client):
    Path("gold.jsonl").write_text(json.dumps({"text": "yes", "spans": [], "intent": "affirm"}))
    scored = client("score", "--gold", "gold.jsonl", "--pred", "gold.jsonl", "--intents", "--json").json
    assert scored["frame_accuracy"] == 100


def test_intents_that_cannot_be_scored_are_refused():
    without = [replace(each, intent=None) for each in GOLD]
    joined = [*GOLD[:2], Sentence("yes no hmm", intent="affirm")]
    for gold, predicted, message in [
        (without, GOLD, "gold data has no intents"),
        (GOLD, without, "predictions have no intents"),
        (GOLD, joined, "one predicted record for each gold record"),
    ]:
        with pytest.raises(InputError, match=message):
            score(gold, predicted, intents=True)
