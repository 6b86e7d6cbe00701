import json
from pathlib import Path

import pytest

from slotbench.client import Extractor, InputError, Recipe, load_corpus, pick
from slotbench.client.extraction.documents import Document
from slotbench.client.workflows.pick import shuffled_sample


def records(result):
    return list(map(json.loads, result.stdout.splitlines()))


def test_without_labels_each_topic_comes_before_any_comes_twice_and_no_near_duplicate_comes():
    topics = ["play some jazz by {}", "book a table at {} tonight", "will it rain in {}"]
    texts = [topics[0].format(name) for name in ("Monk", "Mingus", "Holiday", "Davis", "Baker")]
    texts += [topic.format(name) for topic in topics[1:] for name in ("Oslo", "Lima")]
    assert {each.text.split()[0] for each in pick(texts, 3)} == {"play", "book", "will"}
    long = "please send the quarterly report to the whole team before the meeting at 9"
    assert len(pick([long, long.upper() + "!", long.replace("9", "10"), f"{long} thanks", " "], 4)) == 1


def test_with_labels_it_picks_what_the_tagger_gets_wrong_and_never_what_is_labelled(demo):
    train = demo.splits["train"]
    extractor = Extractor(recipe=Recipe(system="crf"), examples=train[:100])
    gold = {each.text: each.spans for split in demo.splits.values() for each in split}
    picked = pick(list(gold), 30, extractor)
    assert not {each.text for each in picked} & {each.text for each in train[:100]}
    assert [each.spans for each in picked] == [
        each.spans for each in extractor.extract(e.text for e in picked)
    ]

    def errors(found):
        return sum(len(set(each.spans) ^ set(gold[each.text])) for each in found) / len(found)

    assert errors(picked) > 1.2 * errors(extractor.extract(list(gold)[100:]))
    with pytest.raises(InputError, match="already labelled"):
        pick([train[0].text.upper()], 1, extractor)


def test_the_random_sample_is_bare_and_stays_the_test_set_once_it_is_labelled(client, demo):
    gold = {each.text: each for each in demo.splits["train"]}
    Path("texts.jsonl").write_text("\n".join(json.dumps({"text": text, "split": "x"}) for text in gold))
    Path("some.jsonl").write_text(client("data", "demo", "--split", "dev", "--jsonl").stdout)
    result = client(
        "pick", "texts.jsonl", "--count", 20, "--random", 10, "--data", "some.jsonl", "--system", "counts"
    )
    picked, sample = records(result)[:20], records(result)[20:]
    assert "20 unsure, 10 random" in result.stderr
    assert (any(each["spans"] for each in picked), any(each["spans"] for each in sample)) == (True, False)
    assert sample == records(client("pick", "texts.jsonl", "--count", 0, "--random", 10))
    assert sample[0]["input_split"] == "x"
    Path("labelled.jsonl").write_text(result.stdout)
    assert [each.text for each in load_corpus("labelled.jsonl").splits["test"]] == [e["text"] for e in sample]


def test_a_model_is_asked_about_a_shortlist_only(client, scripted, demo):
    Path("texts.txt").write_text("\n".join(each.text for each in demo.splits["train"]))
    Path("recipe.toml").write_text('format = "kv"')
    Path("some.jsonl").write_text(client("data", "demo", "--split", "dev", "--jsonl").stdout)
    words = ("--recipe", "recipe.toml", "--data", "some.jsonl", "--url", scripted.url)
    result = client("pick", "texts.txt", "--count", 3, *words)
    assert (len(scripted.asked), scripted.asked[0]["logprobs"]) == (12, True)
    assert "picked for their variety alone" in result.stderr
    assert any(each["spans"] for each in records(result))


def test_a_long_input_gives_the_same_sample_in_any_order():
    documents = [Document(f"text {number % 70}") for number in range(200)]
    sample = shuffled_sample(documents, 5, [], 0)
    assert (
        sample == shuffled_sample(reversed(documents), 70, [], 0)[:5] != shuffled_sample(documents, 5, [], 1)
    )
