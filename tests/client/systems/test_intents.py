import base64
import csv
import json
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from slotbench.client import (
    Extractor,
    InputError,
    Recipe,
    Sentence,
    Study,
    Tuning,
    evaluate,
    finetune,
    read_sentences,
)
from slotbench.client.core import Corpus, Span
from slotbench.client.llm.messages import Reply
from slotbench.client.systems.linear import LinearClassifier
from slotbench.client.systems.replies import Answer, Exchange, ReplyReader, outcome_of
from slotbench.grammars import FORMATS
from slotbench.grammars.intents import write_intent

CITIES = ["Oslo", "Rome", "Lima", "Bern", "Kyiv", "Doha", "Riga", "Baku", "Apia", "Suva"]
WAYS = {
    "book": ["fly me to {}", "book a flight to {}", "I need a ticket to {}", "get me a seat to {}"],
    "weather": ["will it rain in {}", "how cold is {}", "is it sunny in {}", "the forecast for {}"],
}
YES = ["yes", "yes please", "sure", "yes, sure", "of course", "yes of course"]
CRF = ("--systems", "crf", "--out", "run", "--json")


def utterances(cities):
    return [
        Sentence(way.format(city), (Span(way.index("{"), way.index("{") + 4, "city"),), intent=intent)
        for intent, ways in WAYS.items()
        for way in ways
        for city in cities
    ]


TRAIN = [*utterances(CITIES[:5]), *(Sentence(text, intent="affirm") for text in YES)]
TEST = utterances(CITIES[5:])


def write(name, sentences):
    records = (
        {"text": s.text, "spans": [[x.start, x.end, x.label] for x in s.spans], "intent": s.intent}
        for s in sentences
    )
    Path(name).write_text("".join(f"{json.dumps(each)}\n" for each in records))
    return name


@pytest.fixture
def files():
    return "--train", write("train.jsonl", TRAIN), "--test", write("test.jsonl", TEST)


def test_accuracies_confusions_and_differences_match_a_count_by_hand(client, files):
    gold = [replace(each, intent=None) for each in TEST[:4]] + TEST[4:]
    write("test.jsonl", gold)
    # Of the 36 that have a gold intent: 10 get a wrong one, 2 get none, and 6 more lose their span.
    theirs = [replace(each, intent="weather") for each in TEST[:14]]
    theirs += [replace(each, intent=None) for each in TEST[14:16]]
    theirs += [replace(each, spans=()) for each in TEST[16:22]] + TEST[22:]
    found = client(
        "evaluate", *files, *CRF, "--intents", "--predictions", f"x={write('x.jsonl', theirs)}"
    ).json
    crf, other = found["cells"]
    assert (crf["intent_accuracy"], crf["frame_accuracy"], crf["intent_sentences"]) == (100, 100, 36)
    assert (other["intent_accuracy"], other["frame_accuracy"]) == pytest.approx((100 * 24 / 36, 50))
    assert other["frame_ci"][0] < 50 < other["frame_ci"][1]
    assert found["floors"][0]["intent_accuracy"] > 90
    confused = [list(row.values())[1:] for row in found["intent_confusions"] if row["cell"] == other["id"]]
    assert confused == [["book", "weather", 10], ["book", None, 2]]
    pairs = [row for row in found["intent_comparisons"] if (row["a"], row["b"]) == (crf["id"], other["id"])]
    assert [(row["metric"], round(row["delta"]), row["sentences_apart"]) for row in pairs] == [
        ("intent", 33, 12),
        ("frame", 50, 18),
    ]
    assert all(row["significant"] for row in pairs)
    printed = client("report", "run", "--metric", "frame", "--all-tables", "--export", "tables").stdout
    assert "100.0 frame accuracy" in printed
    assert "Most confused intents" in printed


def test_intents_change_no_span_and_new_gold_intents_begin_a_new_cell(client, files):
    plain = client("evaluate", *files, *CRF).json
    assert plain["cells"][0]["intent_accuracy"] is plain["floors"][0]["frame_accuracy"] is None
    assert any("has intents" in note for note in plain["notes"])
    assert "needs a run with --intents" in client("report", "run", "--metric", "intent", exit_code=2).stderr
    [first] = client("evaluate", *files, *CRF, "--intents").json["cells"]
    assert first["labels"] == plain["cells"][0]["labels"]
    whole = client("report", "run", "--metric", "intent", "--json").json
    assert [each["name"] for each in whole["cells"]] == ["crf with intents"]
    write("train.jsonl", [replace(each, intent=each.intent.upper()) for each in TRAIN])
    [second] = client("evaluate", *files, *CRF, "--intents").json["cells"]
    assert (first["intent_accuracy"], second["intent_accuracy"]) == (100, 0)


def test_select_and_the_regression_check_can_go_by_intents(client, files):
    write("intents.jsonl", [replace(each, spans=()) for each in TEST])
    write("spans.jsonl", [replace(each, intent="book") for each in TEST])
    tools = (
        "--dev",
        "test.jsonl",
        "--predictions",
        "a=intents.jsonl",
        "b=spans.jsonl",
        "--intents",
        "--json",
    )
    for metric, winner in (("micro", "b"), ("intent", "a"), ("frame", "b")):
        [chosen] = client("select", *files[:2], *tools, "--metric", metric, "--out", metric).json["selected"]
        assert chosen["name"] == winner

    def run(file, *words, **options):
        return client(
            "evaluate", *files, "--predictions", f"x={file}", "--baselines", "none", *words, **options
        )

    run("test.jsonl", "--intents", "--out", "before")
    check = ("--against", "before", "--fail-if-worse", "--out", "after", "--json")
    run("spans.jsonl", *check)
    for metric in ("intent", "frame"):
        [worse] = run("spans.jsonl", *check, "--metric", metric, exit_code=3).json["regression"]["checks"]
        assert (worse["delta"], len(worse["broken"])) == (-50, 20)
        assert (worse["broken"][0]["lost"], worse["broken"][0]["added"]) == ("intent weather", "intent book")


def test_data_with_intents_alone_is_scored_and_shipped(client):
    write("train.jsonl", [replace(each, spans=()) for each in TRAIN])
    words = ("select", "--train", "train.jsonl", *CRF)
    assert "--metric intent" in client(*words, "--intents", exit_code=2).stderr
    assert client(*words, "--metric", "intent").json["cells"][0]["intent_accuracy"] > 90
    assert json.loads(client("extract", "--run", "run", stdin="yes, please").stdout)["intent"] == "affirm"


def test_what_cannot_give_intents_says_so(client, files):
    Path("rules.toml").write_text('lists.city = ["Oslo"]')
    rules = ("--systems", "rules", "--rules", "rules.toml", "--intents")
    assert "rules cannot predict intents" in client("evaluate", *files, *rules, exit_code=2).stderr
    corpus = Corpus("c", {"train": TRAIN, "test": TEST})
    study = Study(data=corpus, intents=True, baselines=(), out=Path("own"))
    with pytest.raises(InputError, match="must return records"):
        evaluate(replace(study, systems=lambda texts: [[] for _ in texts]))
    own = evaluate(replace(study, systems=lambda texts: [{"spans": [], "intent": "book"} for _ in texts]))
    assert own.report.cells["intent_accuracy"].to_list() == [50]
    for name, sentences, cause in (
        ("train", TRAIN, "these have none"),
        ("test", TEST, "no intents to score"),
    ):
        write(f"{name}.jsonl", [replace(each, intent=None) for each in sentences])
        assert cause in client("evaluate", *files, *CRF, "--intents", exit_code=2).stderr


def test_an_unsure_intent_is_null_in_every_output(client, files):
    Path("in.csv").write_text("text,intent\nfly me to Suva,mine\nquantum zebra,mine\n")
    words = (
        "extract",
        "in.csv",
        "--data",
        "train.jsonl",
        "--system",
        "crf",
        "--intents",
        "--min-confidence",
        0.6,
    )
    sure, unsure = map(json.loads, client(*words).stdout.splitlines())
    assert (sure["intent"], sure["input_intent"], unsure["intent"]) == ("book", "mine", None)
    assert unsure["intent_confidence"] < 0.6 < sure["intent_confidence"] <= 1
    for name in ("out.jsonl", "out.csv", "out.parquet", "out.conll"):
        client(*words, "--out", name)
        assert [each.intent for each in read_sentences(name)] == ["book", None], name
    assert next(csv.DictReader(Path("out.csv").read_text().splitlines()))["input_intent"] == "mine"
    assert "Intent: book" in client(*words, "--output", "html").stdout


def test_an_export_holds_the_classifier_and_refuses_a_damaged_one(monkeypatch):
    long = "Will it rain in Suva? " * 40
    with Extractor(recipe=Recipe(system="crf", intents=True), examples=TRAIN) as extractor:
        expected = extractor.extract(pl.DataFrame({"text": ["sure", long, ""]}))
        extractor.save("export.json")
    assert expected["intent"].to_list() == ["affirm", "weather", None]
    monkeypatch.setattr("slotbench.client.systems.linear.cached_or_trained", None)
    with Extractor.load("export.json") as loaded:
        assert loaded.extract(expected.select("text")).equals(expected)
    stored = json.loads(Path("export.json").read_text())
    stored["trained"]["intents"]["weights"] = base64.b64encode(zlib.compress(b"12")).decode()
    Path("export.json").write_text(json.dumps(stored))
    with (
        pytest.raises(InputError, match="intent classifier is damaged"),
        Extractor.load("export.json") as damaged,
    ):
        damaged.extract("sure")


def test_the_classifier_reaches_the_optimum_of_its_loss(demo):
    from scipy.optimize import minimize

    sentences = demo.splits["train"][:40]
    trained = LinearClassifier.train(sentences)
    texts = [each.text for each in sentences]
    identity = replace(
        trained, intents=range(len(trained.weights)), weights=1000 * np.eye(len(trained.weights))
    )
    vectors = identity.margins(texts)
    signs = np.array([1 if each.intent == "media" else -1 for each in sentences])
    gram = vectors @ vectors.T

    def loss(mix):
        return mix @ gram @ mix / 2 + 2 * (np.maximum(0, 1 - signs * (gram @ mix)) ** 2).sum()

    best = gram @ minimize(loss, np.zeros(len(texts))).x
    assert trained.margins(texts)[:, trained.intents.index("media")] == pytest.approx(best, abs=0.03)


def test_a_prompt_names_shows_and_constrains_the_intents(evaluate, scripted, files):
    gold = {each.text: each for each in TEST}

    def answer(body):
        format, sentence = scripted.format_of(body), gold[scripted.text_of(body)]
        mentions = format.write(sentence.text, [(s.start, s.end, s.label) for s in sentence.spans])
        return write_intent(format, "swim" if "Suva" in sentence.text else sentence.intent, mentions)

    scripted.script = answer
    cells = evaluate(*files, "--intents", "--formats", "kv,json", "--decoding", "grammar,grounded").json[
        "cells"
    ]
    assert {(c["micro_f1"], c["intent_accuracy"], c["valid_rate"]) for c in cells} == {(100, 80, 1)}
    for body in scripted.asked:
        assert "one of: affirm, book, weather" in body["messages"][0]["content"]
        assert "intent" in body["messages"][2]["content"]
        assert "affirm" in body["ebnf"].replace('" "', "")
    scripted.owner = "openai"
    [cell] = evaluate(*files, "--intents", "--formats", "json", "--decoding", "grammar", "--tag", "b").json[
        "cells"
    ]
    schema = scripted.asked[-1]["response_format"]["json_schema"]["schema"]
    assert (schema["properties"]["intent"]["enum"], cell["frame_accuracy"]) == (
        ["affirm", "book", "weather"],
        80,
    )


def test_a_models_intent_has_the_probability_of_its_tokens_or_its_share_of_votes():
    tokens = {"intent:": 0.1, " play": 0.5, "_music": 0.8, "\n": 1, "genre:": 1, " music": 0.9}
    reply = Reply("".join(tokens), logprobs=[(each, np.log(tokens[each])) for each in tokens])

    def read(replies, **settings):
        reader = ReplyReader(Recipe(intents=True, **settings), FORMATS["kv"], ("genre",), (), ("play_music",))
        return outcome_of("some music", [Answer(0, None, None, [Exchange(b"", None, replies)])], reader)

    found = read([reply])
    assert found.intents == [("play_music", pytest.approx(0.4))]
    assert found.predictions[0].confidence == pytest.approx(0.9)
    voted = read([reply, Reply("intent: stop\nNone"), reply, Reply("None")], votes=4, temperature=1)
    assert voted.intents == [("play_music", 0.5), ("stop", 0.25)]


def test_a_format_of_ones_own_is_told_what_it_lacks(monkeypatch):
    monkeypatch.setattr(FORMATS["kv"], "with_intent", None)
    with pytest.raises(InputError, match="cannot write an intent"):
        Study(formats="kv", intents=True)


def test_an_adapter_learns_the_intent_as_part_of_its_reply(client, tiny_chat_model):
    data = [
        Sentence(f"{verb} to Rome", (Span(len(verb) + 4, len(verb) + 8, "city"),), intent=verb)
        for verb in ("fly", "walk")
    ]
    settings = {"epochs": 60, "learning_rate": 0.005, "rank": 16, "device": "cpu", "intents": True}
    finetune(Tuning(data=Corpus("c", {"train": data}), model=tiny_chat_model, **settings), "adapter")
    client("extract", "--model", "adapter", "--dry-run", stdin="fly to Rome")
    lines = client("extract", "--model", "adapter", stdin="fly to Rome\nwalk to Rome").stdout.splitlines()
    assert [(each["intent"], len(each["spans"])) for each in map(json.loads, lines)] == [
        ("fly", 1),
        ("walk", 1),
    ]


def test_a_student_learns_its_teachers_intents_from_texts_without_spans(client, files):
    Path("texts.txt").write_text("yes indeed\nsure thing\n")
    cells = client("evaluate", *files, *CRF, "--intents", "--unlabelled", "texts.txt").json["cells"]
    assert {cell["name"]: cell["intent_accuracy"] for cell in cells} == {"crf": 100, "crf student": 100}
