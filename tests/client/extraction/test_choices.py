import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
from aiohttp import web

from slotbench.client import Extractor, InputError, Recipe, read_sentences

TEXT = "Ring Bob Marley in Oslo tomorrow"


def labels(result):
    return [span["label"] for span in json.loads(result.stdout)["spans"]]


def test_a_system_needs_no_run_and_no_server_and_may_be_any_of_a_runs(client, evaluate):
    alone = client("extract", "--data", "demo", "--system", "counts", stdin=TEXT)
    assert "date" in labels(alone)
    assert not Path("runs").exists()  # a tagger has no replies to cache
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


def test_a_shared_order_of_examples_ships_as_it_was_scored(client, evaluate, scripted, demo):
    def prompts(order, texts):
        evaluate("--formats", "kv", "--limit", 1, "--shot-order", order, "--out", order)
        scripted.received.clear()
        client("extract", "--run", order, "--no-cache", stdin="\n".join(texts))
        turns = {scripted.text_of(body): body["messages"][1:-1:2] for body in scripted.asked}
        return [[turn["content"] for turn in turns[text]] for text in texts]

    texts = [f"{each.text} please" for each in demo.splits["test"]]
    shared, nearest = prompts("shared", texts), prompts("nearest-last", texts)
    assert list(map(sorted, shared)) == list(map(sorted, nearest))
    assert len({each[0] for each in shared}) < len({each[0] for each in nearest})
    assert prompts("shared", texts[:1]) == shared[:1]


def test_a_recipe_that_asks_for_a_sample_learns_from_it_alone(client, scripted):
    Path("recipe.toml").write_text("train_size = 3")
    client("extract", "--recipe", "recipe.toml", "--data", "demo", "--url", scripted.url, stdin=TEXT)
    assert len(scripted.asked[0]["messages"]) == 2 + 2 * 3


def test_a_run_is_scored_as_its_command_scored_it(client):
    words = ("--systems", "crf", "--split", "dev", "--match", "partial", "--out", "run", "--json")
    [cell] = client("evaluate", *words).json["cells"]
    assert cell["micro_f1"] != client("report", "run", "--json").json["cells"][0]["micro_f1"]
    assert f"{cell['micro_f1']:.1f} micro F1" in client("extract", "--run", "run", stdin=TEXT).stderr
