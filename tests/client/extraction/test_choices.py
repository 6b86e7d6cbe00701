import json
import math
from dataclasses import replace

import pytest
from aiohttp import web

from slotbench.client import Extractor, InputError, Recipe, read_sentences

TEXT = "Ring Bob Marley in Oslo tomorrow"


def labels(result):
    return [span["label"] for span in json.loads(result.stdout)["spans"]]


def test_a_system_needs_no_run_and_no_server_and_may_be_any_of_a_runs(client, evaluate):
    alone = client("extract", "--data", "demo", "--system", "counts", stdin=TEXT)
    assert "date" in labels(alone)
    evaluate("--limit", 2, "--formats", "kv", "--baselines", "copy")
    assert client("extract", "--run", "run", "--system", "counts", stdin=TEXT).stdout == alone.stdout
    assert "Unknown system" in client("extract", "--data", "demo", "--system", "x", exit_code=2).stderr


def test_an_exported_tagger_is_used_only_with_its_own_sentences(client, corpus_file, monkeypatch):
    mine = corpus_file("mine.jsonl", [f"go to [Oslo](city) on day {n}" for n in range(12)])
    client("extract", "--data", mine, "--system", "crf", "--export", "crf.json")
    with monkeypatch.context() as untrainable:
        untrainable.setattr("slotbench.client.systems.crf.system.CrfTagger.train", None)
        assert labels(client("extract", "--recipe", "crf.json", stdin="go to Oslo")) == ["city"]
    other = corpus_file("other.jsonl", [f"go to [Oslo](town) on day {n}" for n in range(12)])
    assert labels(client("extract", "--recipe", "crf.json", "--data", other, stdin="go to Oslo")) == ["town"]
    [found] = replace(Extractor.load("crf.json"), examples=read_sentences(other)).extract("go to Oslo")
    assert [span.label for span in found.spans] == ["town"]


def test_a_taggers_unsure_spans_are_dropped(demo):
    extractor = Extractor.from_corpus(demo, Recipe(system="counts"))
    [every] = extractor.extract(TEXT)
    threshold = max(every.confidences.values())
    [sure] = replace(extractor, min_confidence=threshold).extract(TEXT)
    assert set(every.spans) > set(sure.spans) == {s for s in every.spans if every.confidences[s] == threshold}
    with pytest.raises(InputError, match="from 0 to 1"):
        replace(extractor, min_confidence=80)


def test_a_model_is_asked_for_log_probabilities_only_then(extract, scripted):
    tokens = [('[{"person": "Bob"}, {"place": "', 1), ("Oslo", 0.4), ('"}]', 1)]
    logprobs = {"content": [{"token": token, "logprob": math.log(chance)} for token, chance in tokens]}
    choice = {"message": {"content": "".join(dict(tokens))}, "finish_reason": "stop"}
    scripted.script = lambda body: web.json_response(
        {"choices": [choice | {"logprobs": logprobs if body.get("logprobs") else None}]}
    )
    assert labels(extract(stdin=TEXT)) == ["person", "place"]
    assert "logprobs" not in scripted.asked[-1]
    assert labels(extract("--min-confidence", 0.5, stdin=TEXT)) == ["person"]
    assert extract("--min-confidence", 0, stdin=TEXT).records[0]["spans"][1]["confidence"] == 0.4


def test_a_threshold_that_cannot_apply_is_an_error(extract, client):
    result = extract("--min-confidence", 0.5, stdin="Call Ana Rodríguez", exit_code=2)
    assert ("gives no log probabilities" in result.stderr, result.stdout) == (True, "")
    words = ("extract", "--data", "demo", "--system", "copy", "--min-confidence", 0.5)
    assert "copy gives its spans no confidence" in client(*words, stdin="To Dublin", exit_code=2).stderr


def test_a_saved_tagger_keeps_its_sentences_whatever_the_shots(demo):
    extractor = Extractor.from_corpus(demo, Recipe(system="counts", shots=0))
    extractor.save("counts.json")
    assert Extractor.load("counts.json").extract(TEXT)[0].spans == extractor.extract(TEXT)[0].spans != ()
