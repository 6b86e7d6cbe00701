import itertools
import json
import math
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import psutil
import pytest

from slotbench.client import Corpus, InputError, Sentence, Span, Study, evaluate
from slotbench.client.systems.bio import span_marginals, spans_of, tags_of
from slotbench.client.systems.crf import system, training
from slotbench.client.systems.crf.model import Crf
from slotbench.grammars.words import word_offsets


def marked(before, value, after, label):
    return Sentence(before + value + after, (Span(len(before), len(before + value), label),))


@pytest.fixture(scope="module")
def crf(demo):
    return training.train(demo.splits["train"])


def test_a_spans_probability_is_that_of_all_the_paths_that_hold_it():
    random, labels, lengths = np.random.default_rng(0), ["a", "b"], [4, 0, 1, 4]
    scores, transitions = random.normal(size=(9, 5)) * 2, random.normal(size=(5, 5))
    found = span_marginals(scores, lengths, transitions, labels, 0.001)
    assert found[1] == {}
    for marginals, rows in zip(found, np.split(scores, np.cumsum(lengths)[:-1]), strict=True):
        weights, total = {}, 0
        for tags in itertools.product(range(5), repeat=len(rows)):
            if all(
                tag % 2 or not tag or tag - last in (0, 1) for last, tag in itertools.pairwise((0, *tags))
            ):
                steps = sum(transitions[pair] for pair in itertools.pairwise(tags))
                total += (
                    weight := math.exp(steps + sum(row[tag] for row, tag in zip(rows, tags, strict=True)))
                )
                for span in spans_of(tags, labels):
                    weights[span] = weights.get(span, 0) + weight
        expected = {span: weight / total for span, weight in weights.items() if weight / total >= 0.001}
        assert marginals == pytest.approx(expected, abs=1e-5)


def test_nested_spans_train_as_the_outermost_and_a_span_takes_whole_words():
    text = "Bank of Oslo's A4paper"
    sentence = Sentence(text, (Span(0, 12, "org"), Span(8, 12, "city"), Span(15, 17, "size")))
    assert tags_of(sentence, word_offsets(text), ["city", "org", "size"]) == [3, 4, 4, 0, 0, 5]


def test_any_script_and_any_label():
    label, cities = (
        "城 市,\n",
        ["北京", "上海", "深圳", "成都", "武汉", "西安", "กรุงเทพ", "서울", "القاهرة", "New\0York"],
    )
    frames = [("我想去", "旅游"), ("明天", "的天气"), ("从", "出发")]
    sentences = [marked(before, city, after, label) for city in cities for before, after in frames]
    model = Crf.from_bytes(training.train([*sentences, Sentence(" ")]).to_bytes())
    [[found], blank, [thai]] = model.tag(["我想去广州旅游", "", "从กรุงเทพ的天气"])
    assert (found[:4], blank, thai.value) == ((label, "广州", 3, 5), [], "กรุงเทพ")
    assert training.train([Sentence("nothing here")]).tag(["nor here"]) == [[]]


def test_training_repeats_exactly_and_a_text_is_tagged_alike_in_any_company(crf, demo):
    texts = [each.text for each in demo.splits["dev"]]
    assert training.train(demo.splits["train"]).to_bytes() == crf.to_bytes()
    assert crf.tag(texts) == [crf.tag([text])[0] for text in texts]
    lattices = [list(crf.lattices(texts, threshold)) for threshold in (0.01, 0.3)]
    assert sum(each.is_ambiguous for each in lattices[0]) > sum(each.is_ambiguous for each in lattices[1])
    assert [each.predictions(each.best) for each in lattices[0]] == crf.tag(texts)


def test_damaged_bytes_get_a_message(crf):
    whole = crf.to_bytes()
    content = json.loads(zlib.decompress(whole))
    changes = [
        {"tags": [99] * len(content["tags"])},
        {"sizes": [1]},
        {"transitions": [[0], []]},
        {"labels": 3},
    ]
    changes += [{"weights": [10**30] * len(content["tags"])}, {"gazetteer": {"a": 1}}]
    repacked = [json.dumps(each).encode() for each in [7, *(content | change for change in changes)]]
    for damaged in (b"", whole[:-9], whole[:99] + b"?" + whole[100:], *map(zlib.compress, repacked)):
        with pytest.raises(InputError, match="is damaged"):
            Crf.from_bytes(damaged)
    with pytest.raises(InputError, match="another version"):
        Crf.from_bytes(zlib.compress(json.dumps(content | {"version": 99}).encode()))


@pytest.mark.parametrize("when", [3, 10], ids=["while it is fed", "after a pass"])
def test_an_interrupt_leaves_no_process(demo, monkeypatch, when):
    calls = itertools.count()

    def interrupt():
        if next(calls) == when:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "stop_if_abandoned", interrupt)
    before = psutil.Process().children()
    with pytest.raises(KeyboardInterrupt):
        training.train(demo.splits["train"][:10])
    assert psutil.Process().children() == before


@pytest.fixture
def trained_on(monkeypatch):
    """The texts of each training."""
    calls = []

    def train(sentences, rules):
        calls.append({each.text for each in sentences})
        return training.train(sentences, rules)

    monkeypatch.setattr(system, "train", train)
    return calls


def test_it_is_chosen_exported_and_run_with_no_server_and_no_torch(client, demo, trained_on):
    result = client("select", "--systems", "copy,crf", "--folds", 2, "--out", "run", "--json").json
    assert [result["selected"][0][key] for key in ("system", "format")] == ["crf", None]
    first, second = trained_on
    assert not first & second
    client("extract", "--run", "run", "--export", "crf.json")
    assert trained_on[-1] == {each.text for split in demo.splits.values() for each in split}
    sentence = demo.splits["test"][0]
    program = (
        "import json, sys; from slotbench.client import Extractor;"
        "print(json.dumps(Extractor.load('crf.json').extract(sys.argv[1])[0].to_dict()));"
        "assert 'torch' not in sys.modules"
    )
    for cached in Path("home/taggers").iterdir():
        cached.unlink()
    spans = json.loads(subprocess.check_output([sys.executable, "-c", program, sentence.text]))["spans"]
    assert all(0.3 <= span.pop("confidence") <= 1 for span in spans)
    assert tuple(Span(**span) for span in spans) == sentence.spans
    assert not list(Path("home/taggers").iterdir())
    Path("crf.json").write_text(Path("crf.json").read_text().replace('"crf": "', '"crf": "AAAA'))
    assert "CRF is damaged" in client("extract", "--recipe", "crf.json", stdin="a text", exit_code=2).stderr


def test_it_is_cached_and_never_trained_on_what_it_is_scored_on(demo, trained_on):
    test = [*demo.splits["test"], demo.splits["train"][0]]
    corpus = Corpus("repeats", {"train": demo.splits["train"], "test": test})

    def cell(out):
        return evaluate(Study(data=corpus, systems="crf", out=Path(out))).report.cells.row(0, named=True)

    first, second = cell("first"), cell("second")
    assert trained_on == [{each.text for each in demo.splits["train"]} - {each.text for each in test}]
    assert first["micro_f1"] == second["micro_f1"] > 45
    assert first["confidence_auroc"] > 0.7
    [cached] = Path("home/taggers").iterdir()
    cached.write_bytes(cached.read_bytes()[:100])
    assert (cell("third")["micro_f1"], len(trained_on)) == (first["micro_f1"], 2)


def test_a_baseline_that_would_hold_up_a_short_run_learns_from_a_sample_and_says_so(
    client, trained_on, monkeypatch
):
    monkeypatch.setattr(system, "seconds_to_train", lambda sentences: len(sentences) / 25)
    client("evaluate", "--systems", "copy", "--limit", 5, "--baselines", "crf", "--out", "run")
    result = client("report", "run", "--json").json
    assert ([each["name"] for each in result["floors"]], len(trained_on[0])) == (["crf sample=100"], 100)
    assert any("from only 100 sentences" in note for note in result["notes"])


def test_the_guides_threshold_is_chosen_on_dev_and_trades_requests_for_f1(evaluate, scripted, trained_on):
    flags = ("--preset", "best", "--guide-threshold", "0.02,0.4", "--folds", 2)
    result = evaluate(*flags, command="select").json
    low, high = sorted(result["cells"], key=lambda cell: cell["name"])
    assert low["sent_share"] > high["sent_share"] and low["micro_f1"] > high["micro_f1"]
    assert result["selected"][0]["name"] == low["name"]
    assert len(trained_on) == 2


@pytest.mark.parametrize("start", [0, 60, 120])
def test_a_tiny_sample_still_finds_its_own_values_in_new_sentences(demo, start):
    sample = demo.splits["train"][start : start + 60 : 3]
    found = training.train(sample).tag([f"Well, {each.text}" for each in sample])
    assert sum(map(len, found)) > 0.8 * sum(len(each.spans) for each in sample)


@pytest.mark.parametrize("in_worker", [False, True])
def test_a_full_temporary_folder_is_named(demo, in_worker):
    """A limit on the size of files stands in for a full disk."""
    import resource

    from slotbench.client.systems.crf import training, worker

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(training.TrainingFailed, match=r"the temporary folder /\S+ is full"):
            (worker.train_in_worker if in_worker else training.train)(demo.splits["train"][:20])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
