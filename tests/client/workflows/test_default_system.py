"""What `extract --data` labels with when no system is named."""

import json
from pathlib import Path

import pytest

from slotbench.client import Extractor
from slotbench.client.cli.extractor_flags import _best_tagger


@pytest.fixture
def recipe(client, monkeypatch):
    """The recipe that these flags choose. Nothing is trained."""
    chosen = []
    monkeypatch.setattr("slotbench.client.cli.extractor_flags._best_tagger", _best_tagger)
    monkeypatch.setattr(Extractor, "save", lambda self, path: chosen.append(self.recipe))

    def choose(*words):
        client("extract", "--data", "demo", "--export", "out.json", *words)
        return chosen.pop()

    return choose


def test_the_best_tagger_labels_alone_or_guides_the_model_that_is_named(recipe, monkeypatch):
    assert recipe().system == "encoder"
    named = recipe("--model", "some-model")
    assert (named.system, named.decoding, named.guide) == ("prompt", "guided", "encoder")
    assert recipe("--model", "some-model", "--preset", "best").guide == "crf"
    assert not recipe("--model", "some-model", "--decoding", "free").has_guide
    monkeypatch.setattr("slotbench.client.systems.encoder.choice.missing_libraries", lambda: ["torch"])
    assert recipe().system == recipe("--model", "some-model").guide == "crf"


def test_a_label_that_the_data_lacks_can_be_found(client, scripted):
    Path("labels.txt").write_text("colour: a colour")
    scripted.script = lambda body: "red: colour"
    words = ("extract", "--data", "demo", "--labels", "labels.txt", "--url", scripted.url)
    [span] = json.loads(client(*words, stdin="paint it red").stdout)["spans"]
    assert span["label"] == "colour"
    assert "colour" in scripted.asked[0]["ebnf"]
