"""Only a person's labels are scored against, and never where a teacher has seen them."""

import json
import shutil
from pathlib import Path

import pytest

from slotbench.client import (
    Corpus,
    Extractor,
    InputError,
    ReadOptions,
    Recipe,
    Sentence,
    Span,
    Study,
    Tuning,
    evaluate,
    load_corpus,
    read_sentences,
    score,
)
from slotbench.client.extraction.outputs import OUTPUTS
from slotbench.client.retrieval.pool import Pool
from slotbench.client.retrieval.split import EvaluationSplit
from slotbench.client.workflows.finetune import plan_jobs

QUICK = ("--systems", "counts", "--baselines", "none", "--json")
SPAN = {"start": 0, "end": 4, "label": "city"}


def write(name, records):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(each) + "\n" for each in records))
    return name


def rows(word, count, **fields):
    return [{"text": f"Oslo {word} {'x' * (n + 1)}", "spans": [SPAN]} | fields for n in range(count)]


def scored(corpus, split):
    split = EvaluationSplit(corpus, split)
    return [split.sentences[row] for row in split.sample]


@pytest.fixture
def gold():
    for split in ("train", "dev", "test"):
        write(f"gold/{split}.jsonl", rows(split, 6))
    write("texts.jsonl", [{"text": each["text"]} for each in rows("new", 8)])


@pytest.mark.parametrize("output", sorted(set(OUTPUTS) - {"html"}))
def test_no_output_of_extract_is_scored_against_and_each_names_what_its_teacher_saw(client, gold, output):
    if output == "spacy":
        pytest.importorskip("spacy")
    out = f"silver{[*OUTPUTS[output], '.json'][0]}"
    client("extract", "texts.jsonl", "--data", "gold", "--system", "counts", "--output", output, "--out", out)
    for words in (("select", "--train", out), ("evaluate", "--train", "gold/train.jsonl", "--test", out)):
        assert "no sentence that a person labelled" in client(*words, *QUICK, exit_code=2).stderr
    student = client("evaluate", "--train", out, "--test", "gold/test.jsonl", *QUICK, exit_code=2)
    assert "teacher that labelled the silver data" in student.stderr
    assert not Path("runs", "test").exists()
    assert len(scored(load_corpus(test=out, reading=ReadOptions(trust_labels=True)), "test")) == 8


def test_a_student_is_scored_on_what_its_teacher_did_not_see_even_through_a_second_student(client, gold):
    write("seen.jsonl", rows("train", 6) + rows("test", 2))
    client("extract", "texts.jsonl", "--data", "seen.jsonl", "--system", "counts", "--out", "first.jsonl")
    client("extract", "--data", "first.jsonl", "--system", "counts", "--export", "student.json")
    client("extract", "texts.jsonl", "--recipe", "student.json", "--out", "second.jsonl")
    for silver in ("first.jsonl", "second.jsonl"):
        result = client("evaluate", "--train", silver, "--test", "gold/test.jsonl", *QUICK).json
        assert result["cells"][0]["sentences"] == 4
    shutil.rmtree("home/teachers")
    refused = client("evaluate", "--train", "first.jsonl", "--test", "gold/test.jsonl", *QUICK, exit_code=2)
    assert "is not on this machine" in refused.stderr


def test_the_output_of_extract_is_not_scored_on_texts_that_its_system_learned(client, gold):
    def scoring(data, *flags, exit_code=0):
        client("extract", "gold/test.jsonl", "--data", data, "--system", "counts", "--out", "pred.jsonl")
        words = ("score", "--gold", "gold/test.jsonl", "--pred", "pred.jsonl", "--json")
        return client(*words, *flags, exit_code=exit_code)

    write("seen.jsonl", rows("train", 6) + rows("test", 2))
    assert scoring("gold/train.jsonl").json["sentences"] == 6
    assert scoring("seen.jsonl").json["sentences"] == 4
    assert scoring("seen.jsonl", "--trust-labels").json["sentences"] == 6
    assert "had learned from every gold text" in scoring("gold", exit_code=2).stderr


def test_on_another_machine_a_teacher_of_the_whole_corpus_is_still_recognised(client, gold):
    client("extract", "texts.jsonl", "--data", "gold", "--system", "counts", "--out", "silver.jsonl")
    shutil.rmtree("home/teachers")
    tuning = Tuning(data="gold", silver=Path("silver.jsonl"), model="encoder", evaluate="test", device="cpu")
    with pytest.raises(InputError, match="teacher that labelled the silver data"):
        plan_jobs(tuning, Path("student"))


def test_a_mixed_file_gives_dev_and_test_from_gold_alone_and_trains_on_silver_too():
    mixed = rows("gold", 20) + rows("silver", 80, labelled_by="model")
    corpus = load_corpus(write("mixed.jsonl", mixed + rows("open", 30, labelled_by="nobody", spans=[])))
    assert [each.text.split()[1] for name in ("dev", "test") for each in corpus.splits[name]] == ["gold"] * 4
    assert [each.text.split()[1] for each in scored(corpus, "train+dev")] == ["gold"] * 18
    assert len(EvaluationSplit(corpus, "test").pool.sentences) == 96
    assert "80 records are model-labelled and 30 records are not labelled yet" in " ".join(corpus.notes)


def test_extractions_in_python_are_silver_too(demo):
    found = Extractor(recipe=Recipe(system="counts"), examples=demo.splits["dev"]).extract(["Call Ana"])
    corpus = Corpus("mine", {"train": demo.splits["train"], "test": found})
    with pytest.raises(InputError, match="1 record is model-labelled"):
        evaluate(Study(data=corpus, systems="counts"))
    with pytest.raises(InputError, match="--trust-labels"):
        score(found, found)


def test_score_skips_the_rows_that_are_not_gold():
    incomplete = rows("b", 2, labelled_by="model") + rows("c", 1, truncated=True)
    predicted = write("predicted.jsonl", rows("a", 3, spans=[]) + incomplete)
    result = score(write("gold.jsonl", rows("a", 3) + incomplete), predicted)
    assert (result.gold, result.predicted) == (3, 0)


@pytest.mark.parametrize(
    "fields",
    [
        {"truncated": True},
        {"truncated": True, "labelled_by": "model"},
        {"meta": {"truncated": True}},
        {"answer": "accept", "_view_id": "ner"},
    ],
)
def test_incomplete_labels_are_neither_scored_nor_learned_unless_trusted(fields):
    write("a.jsonl", rows("whole", 2) + rows("part", 3, **fields))
    for trusted, count in ((False, 2), (True, 5)):
        corpus = load_corpus(test="a.jsonl", reading=ReadOptions(trust_labels=trusted))
        assert len(scored(corpus, "test")) == len(Pool(corpus.splits["test"]).sentences) == count


def test_a_split_without_any_span_is_refused(client, gold):
    write("gold/test.jsonl", rows("test", 3, spans=[]))
    assert "no span in any of its 3" in client("evaluate", "--data", "gold", *QUICK, exit_code=2).stderr


def test_corrections_are_gold_and_replace_the_pre_labels_beside_them():
    silver = {"labelled_by": "model", "truncated": True, "teacher_saw": "texts-0123456789ab"}
    region = {"result": [{"value": {"start": 0, "end": 4, "labels": ["city"]}}]}
    corrected = {
        "prodigy": {"text": "Oslo now", "spans": [SPAN], "meta": silver, "answer": "accept"},
        "studio": {"data": {"text": "Oslo now"}, "meta": silver, "annotations": [region]},
        "doccano": {"text": "Oslo now", "label": [[0, 4, "city"]], "Comments": [], **silver},
    }
    for tool, record in corrected.items():
        write(f"{tool}/a.jsonl", [record])
        write(f"{tool}/b.jsonl", [{"text": "Oslo now", "spans": [[5, 8, "day"]], "labelled_by": "model"}])
        [learned] = Pool(read_sentences(tool)).sentences
        assert (learned, learned.is_gold) == (Sentence("Oslo now", (Span(0, 4, "city"),)), True)


def test_label_studios_unfinished_tasks_count_only_when_trusted():
    region = {"result": [{"value": {"start": 0, "end": 4, "labels": ["city"]}}]}
    tasks = [
        {"data": {"text": f"Oslo {n}"}, "annotations": [region] * n, "predictions": [region]} for n in (0, 1)
    ]
    write("a.json", tasks)
    assert [len(read_sentences("a.json", ReadOptions(trust_labels=each))) for each in (False, True)] == [1, 2]


@pytest.mark.parametrize(
    ("output", "name"),
    [("jsonl", "2.jsonl"), ("prodigy", "2.jsonl"), ("conll", "2.conll"), ("label-studio", "2.json")],
)
def test_the_unchecked_suggestions_of_pick_are_not_learned_from(client, gold, output, name):
    def train(**reading):
        return load_corpus(train=Path(name), reading=ReadOptions(**reading)).splits["train"]

    words = ("--data", "gold", "--system", "counts", "--output", output, "--out", name)
    client("pick", "texts.jsonl", "--count", 1, *words)
    assert [(each.labelled_by, each.teacher_saw) for each in train()] == [("nobody", None)]
    assert any(each.spans for each in train(trust_labels=True))


@pytest.mark.parametrize("output", ["prodigy", "conll"])
def test_the_random_sample_stays_the_test_set_through_a_tool_and_beside_other_files(client, gold, output):
    out = Path("gold-too", "round.conll" if output == "conll" else "round.jsonl")
    client("pick", "texts.jsonl", "--count", 1, "--random", 3, "--output", output, "--out", out)
    with pytest.raises(InputError, match="3 records are not labelled yet"):
        scored(load_corpus(out), "test")
    if output == "conll":
        out.write_text(out.read_text().replace("Oslo\tO", "Oslo\tB-city"))
    else:
        write(
            out,
            [
                json.loads(line) | {"spans": [SPAN], "answer": "accept"}
                for line in out.read_text().splitlines()
            ],
        )
    write("gold-too/earlier.jsonl", rows("earlier", 20))
    test = scored(load_corpus("gold-too"), "test")
    assert [(each.text.split()[1], each.split) for each in test] == [("new", "test")] * 3
