"""`client data` and `client score`."""

import json
import random

import pytest
from click.testing import CliRunner
from seqeval.metrics import f1_score, precision_score

from slotbench.client.cli.data import data
from slotbench.client.cli.score import score as score_command
from slotbench.client.data import ReadOptions, load_corpus, read_sentences
from slotbench.client.errors import InputError
from slotbench.client.workflows.score import score


def run(command, *arguments, stdin=None):
    result = CliRunner().invoke(command, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_the_listing_shows_terms_and_what_is_here():
    assert "ELRA-S0272" in run(data).stdout
    corpora = json.loads(run(data, "--json").stdout)["corpora"]
    assert [each["name"] for each in corpora if each["present"]] == ["demo"]


@pytest.fixture
def brat(write, tmp_path):
    """In each document, a span crosses a line break."""
    for number in range(20):
        write(f"brat/{number}.txt", f"Fly to New\nYork.  Take flight {number}.\n")
        write(f"brat/{number}.ann", "T1\tcity 7 10;11 15\tNew York\n")
    return tmp_path / "brat"


def test_a_copy_in_jsonl_is_scored_like_the_original(brat, write):
    copy = write("copy.jsonl", run(data, brat, "--jsonl").stdout)
    assert load_corpus(copy).splits == load_corpus(brat).splits
    assert read_sentences(copy) == read_sentences(brat)
    assert read_sentences(copy)[0].text == (brat / "0.txt").read_text()


def test_the_user_is_told_when_spans_decide_a_cut(brat):
    cut = run(data, brat, "--jsonl", "--cut-sentences")
    assert json.loads(cut.stdout.splitlines()[0])["text"] == "Fly to New\nYork."
    assert "joined to keep 20 spans whole" in cut.stderr
    assert "keep 20 spans whole" in " ".join(
        load_corpus(brat, reading=ReadOptions(group_column="none")).notes
    )
    assert "joined" not in run(data, "demo", "--jsonl", "--cut-sentences").stderr


def test_counts_missing_labels_and_overlap(write, tmp_path):
    write("train.txt", "to [city : Oslo]\nhello\nhello\n")
    write("dev.txt", "to [city : Bern]\n")
    write("test.txt", "To [city : Oslo]\nat [time : [hour : 5] pm]\n")
    splits = json.loads(run(data, tmp_path, "--json").stdout)["splits"]
    assert splits["test"] == {
        "intent_counts": {},
        "sentences": 2,
        "spans": 3,
        "labels": 3,
        "label_counts": {"city": 1, "hour": 1, "time": 1},
        "labels_missing_from_train": ["hour", "time"],
        "without_spans": 0,
        "with_overlapping_spans": 1,
        "repeats": 0,
        "also_in": {"train": 1, "dev": 0},
    }
    assert (splits["train"]["repeats"], splits["train"]["without_spans"]) == (1, 2)
    shown = run(data, tmp_path).stdout
    assert "Labels in test that train lacks: hour, time." in shown
    assert "Sentences of test that are also in train: 1." in shown
    assert "to [city : Oslo]" in shown


def test_a_lone_file_is_one_split_unless_one_is_asked_for(write):
    path = write("mine.txt", "".join(f"at [time : {n}]\n" for n in range(20)))
    assert json.loads(run(data, path, "--json").stdout)["splits"]["all"]["sentences"] == 20
    lines = run(data, path, "--split", "test", "--seed", 3, "--jsonl").stdout.splitlines()
    assert [json.loads(line)["text"] for line in lines] == [
        s.text for s in load_corpus(path, seed=3).splits["test"]
    ]


def test_jsonl_reads_back_with_its_splits(write):
    result = run(data, "demo", "--jsonl")
    assert load_corpus(write("copy.jsonl", result.stdout)).splits == load_corpus("demo").splits
    assert "model-labelled" in result.stderr


def test_reading_flags_and_standard_input():
    flags = ["--separator", "tab", "--tag-names", "O,B-city", "--layout", "conll", "--jsonl"]
    assert json.loads(run(data, "-", *flags, stdin="to\t0\nOslo\t1\n").stdout) == {
        "text": "to Oslo",
        "spans": [{"start": 3, "end": 7, "label": "city"}],
    }


def test_users_text_stays_text(write):
    path = write("[red]a.jsonl", json.dumps({"text": "[/b] :smile: \x1b[2J x", "spans": [[18, 19, "[/i]"]]}))
    shown = run(data, path).stdout
    assert "[red]a" in shown
    assert r"[/b] :smile: \x1b[2J [[/i] : x]" in shown
    assert "[/i]" in run(score_command, "--gold", path, "--pred", path).stdout


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_offsets_match_as_in_seqeval_even_for_ill_formed_tags(write, prefixes):
    draw = random.Random(0)
    tags = ["O"] * 3 + [f"{prefix}-{label}" for prefix in prefixes for label in ("PER", "LOC", "ORG")]
    gold = [draw.choices(tags, k=draw.randint(2, 12)) for _ in range(200)]
    pred = [[tag if draw.random() < 0.8 else draw.choice(tags) for tag in row] for row in gold]
    blocks = (
        "".join(map("{} {} {}\n".format, "abcabcabcabc", *pair)) for pair in zip(gold, pred, strict=True)
    )
    path = write("conlleval.txt", "\n".join(blocks))
    flags = ["--label-column", 2, "--pred-label-column", 3, "--match", "offsets", "--json"]
    found = json.loads(run(score_command, "--gold", path, "--pred", path, *flags).stdout)
    assert found["micro_f1"] == pytest.approx(100 * f1_score(gold, pred))
    assert found["macro_f1"] == pytest.approx(100 * f1_score(gold, pred, average="macro"))
    assert found["precision"] == pytest.approx(100 * precision_score(gold, pred))


def test_pairs_and_offsets_differ_where_a_value_repeats(write):
    gold = write("gold", "from [city : Paris] to [city : Paris]")
    pred = write("pred", "from [city : Paris] to Paris")
    assert score(gold, pred).micro_f1 == 100
    assert score(gold, pred, match="offsets").micro_f1 == pytest.approx(200 / 3)


@pytest.mark.parametrize("match", ["pairs", "offsets"])
def test_another_tokenisation_is_moved_onto_the_gold_text(write, match):
    gold = write("gold", "Call  [org : AT&T], [who : O'Neil].")
    pred = write("pred", "call O\nat B-org\n& I-org\nt I-org\n, O\no B-who\n'neil I-who\n. O\n")
    result = score(gold, pred, match=match)
    assert result.micro_f1 == 100
    assert "White space or case differs" in result.notes[0]


def test_unplaced_values_are_false_positives(write):
    record = {"text": "to Oslo", "spans": [[3, 7, "city"]], "unplaced": [{"label": "city", "value": "Bern"}]}
    result = score(write("gold", "to [city : Oslo]"), write("pred", json.dumps(record)))
    assert (result.precision, result.recall) == (50, 100)


def test_a_named_corpus_or_sentences_as_a_side():
    dev = run(data, "demo", "--split", "dev", "--jsonl").stdout
    found = run(score_command, "--gold", "demo", "--split", "dev", "--pred", "-", "--json", stdin=dev)
    assert json.loads(found.stdout)["micro_f1"] == 100
    assert score("demo", load_corpus("demo").splits["test"]).micro_f1 == 100


@pytest.mark.parametrize(
    ("pred", "message"),
    [
        (
            "to [c : Oslo]\n",
            r"have no more text, where .* 'hello' \(.*gold, line 2\). The gold "
            r"has 3 records, and the predictions 1",
        ),
        ("to [c : Oslo]\n\nbye\n", r"'bye' \(.*pred, line 3\), where .* 'hello' \(.*gold, line 2\)"),
    ],
)
def test_sides_that_do_not_line_up(write, pred, message):
    with pytest.raises(InputError, match=message):
        score(write("gold", "to [c : Oslo]\nhello\nbye\n"), write("pred", pred))


def test_keep_labels_also_drops_values_that_are_not_in_the_text():
    gold = {"text": "to Oslo now", "spans": [[3, 7, "city"], [8, 11, "time"]]}
    unplaced = [{"label": "time", "value": "later"}, {"label": "city", "value": "Rome"}]
    found = score([gold], [gold | {"unplaced": unplaced}], reading=ReadOptions(keep_labels=("city",)))
    assert (found.gold, found.predicted, found.correct) == (1, 2, 1)
