"""No score comes from a system that has seen the document, or a copy of the sentence."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from slotbench.client import Sentence, Span, Study, load_corpus, score
from slotbench.client.runs.store import corpus_checksum
from slotbench.client.workflows.select import dev_split

KV = "--formats", "kv", "--decoding", "free"


def write_rows(name, records):
    Path(name).write_text("".join(json.dumps(each) + "\n" for each in records))
    return name


def row(name, number, **fields):
    return {"text": f"{name} spoke on day {number}", "spans": [[0, len(name), "name"]], **fields}


def documents(count, size=4):
    return write_rows("d.jsonl", [row(f"N{d}", s, doc_id=d) for d in range(count) for s in range(size)])


def abstracts(count):
    """Each repeats a name of its own, so copying finds it only if the abstract is divided."""
    lines = []
    for number in range(count):
        name = f"Drug{number:02}"
        title, body = f"{name} in rats.", f"Then {name} was given. Rat {number} slept."
        lines += [f"{number}|t|{title}", f"{number}|a|{body}"]
        lines += [f"{number}\t{at}\t{at + 6}\t{name}\tChemical" for at in (0, len(title) + 6)] + [""]
    Path("abstracts.txt").write_text("\n".join(lines))
    return "abstracts.txt"


@pytest.fixture
def copying(client):
    def run(*words, **options):
        return client("evaluate", "--systems", "copy", "--baselines", "none", "--json", *words, **options)

    return run


def test_documents_survive_conversion_and_folds(client, copying):
    Path("rows.jsonl").write_text(client("data", abstracts(12), "--jsonl").stdout)
    Path("cut.jsonl").write_text(client("data", "abstracts.txt", "--cut-sentences", "--jsonl").stdout)
    for data, records in (("abstracts.txt", 12), ("rows.jsonl", 12), ("cut.jsonl", 36)):
        (cell,) = copying("--data", data, "--folds", 5).json["cells"]
        assert (cell["sentences"], cell["micro_f1"]) == (records, 0)


def test_the_split_that_data_prints_is_the_one_that_is_scored(client, copying):
    Path("test.jsonl").write_text(client("data", abstracts(30), "--split", "test", "--jsonl").stdout)
    cells = copying("--data", "abstracts.txt", "--predictions", "gold=test.jsonl").json["cells"]
    assert sorted(cell["micro_f1"] for cell in cells) == [0, 100]


@pytest.mark.parametrize("command", ["evaluate", "select"])
@pytest.mark.parametrize("count", [2, 7])
def test_with_few_documents_each_is_left_out_in_turn(evaluate, scripted, command, count):
    evaluate("--data", documents(count), *KV, "--shots", 50, command=command)
    assert len(scripted.asked) == 4 * count
    for body in scripted.asked:
        *examples, asked = [turn["content"].split()[0] for turn in body["messages"] if turn["role"] == "user"]
        assert asked not in examples
        assert len(set(examples)) == count - 1


def test_select_takes_no_example_from_a_sentences_own_document(evaluate, scripted):
    evaluate("--data", documents(20), *KV, command="select")
    for body in scripted.asked:
        *examples, asked = [turn["content"].split()[0] for turn in body["messages"] if turn["role"] == "user"]
        assert examples
        assert asked not in examples


def test_one_document_is_refused_unless_its_sentences_are_independent(copying):
    assert "--group-column none" in copying("--data", documents(1, 30), exit_code=2).stderr
    assert copying("--data", "d.jsonl", "--group-column", "none").json["cells"][0]["sentences"] == 3


@pytest.mark.parametrize("ending", ["", ".", " !", "\u200b。"])
def test_a_near_copy_is_treated_as_a_copy(copying, ending):
    train = write_rows("train.jsonl", [row(f"N{n}", n) for n in range(9)])
    test = write_rows("test.jsonl", [row(f"N{n}", f"{n}{ending}") for n in range(4)])
    (cell,) = copying("--train", train, "--dev", train, "--test", test).json["cells"]
    assert (cell["micro_f1"], cell["in_train"]) == (0, 4)


def test_predictions_that_learned_from_near_copies_are_not_resumed():
    corpus = load_corpus(test=write_rows("a.jsonl", [row("N", "1"), row("N", "1.")]))
    assert corpus_checksum(corpus) != corpus_checksum(replace(corpus, near_copies=False))
    assert not load_corpus("demo").near_copies


def test_select_never_scores_less_of_a_larger_corpus():
    def scored(size, fraction=None):
        corpus = load_corpus(write_rows("a.jsonl", [row("N", n) for n in range(size)]))
        return len(dev_split(corpus, Study(), fraction, "max-on-dev").sample)

    assert [scored(size) for size in (540, 578, 2000, 6000)] == [486, 500, 500, 500]
    assert scored(2000, 0.6) == 120


WHOLE = [Sentence("We saw Ft. Worth.\nOslo is far.", (Span(7, 16, "city"), Span(18, 22, "city")))]
CUT = [
    Sentence("We saw Ft.", (Span(7, 10, "city"),)),
    Sentence("Worth ."),
    Sentence("Oslo is far .", (Span(0, 4, "city"),)),
]


@pytest.mark.parametrize(("gold", "pred"), [(WHOLE, CUT), (CUT, WHOLE)])
@pytest.mark.parametrize(("match", "correct"), [("pairs", 2), ("offsets", 2), ("partial", 4)])
def test_score_compares_documents_with_sentences(gold, pred, match, correct):
    found = score(gold * 2, pred * 2, match=match)
    assert (found.sentences, found.gold, found.predicted, found.correct) == (2 * len(gold), 4, 4, correct)


def test_score_resamples_documents(client):
    gold = documents(12, 10)
    records = [json.loads(line) for line in Path(gold).read_text().splitlines()]
    pred = write_rows(
        "pred.jsonl", [each | {"spans": each["spans"] * (each["doc_id"] % 2)} for each in records]
    )

    def width(*words):
        low, high = client("score", "--gold", gold, "--pred", pred, "--json", *words).json["micro_ci"]
        return high - low

    assert width() > 3 * width("--resample", "sentences")


def test_long_records_get_the_intervals_of_documents_without_being_named(client):
    def interval(**named):
        text = "Rome, then Oslo." + " Nothing happened." * 20
        gold = [{"text": f"{text} {n}", "spans": [[0, 4, "city"], [11, 15, "city"]]} for n in range(12)]
        gold = [each | dict.fromkeys(named, n) for n, each in enumerate(gold)]
        pred = [each | {"spans": each["spans"][: n % 3]} for n, each in enumerate(gold)]
        for name, records in {"gold.jsonl": gold, "pred.jsonl": pred}.items():
            Path(name).write_text("\n".join(map(json.dumps, records)))
        words = ("--test", "gold.jsonl", "--predictions", "pred.jsonl", "--out", f"run{len(named)}", "--json")
        [cell] = client("evaluate", *words).json["cells"]
        return cell["micro_ci"], score("gold.jsonl", "pred.jsonl").micro_ci

    assert interval() == interval(document=True)
