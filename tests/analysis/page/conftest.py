"""Report pages, and a tab of headless Chromium that opens them with the network off."""

from dataclasses import replace
from itertools import product

import pytest

from slotbench.analysis import analyse
from slotbench.analysis.selection import choose

CITY, DATE = ("city", "New York"), ("date", "Monday")
ENDINGS = ["McDonald’s", "Łódź", "パリ", "バリ", "", "for crème"]
SMALL, BIG = "HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen2.5-7B-Instruct"
PLANTED = f"{BIG}/snips/test/json free"


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    def written(report):
        report.write_html(path := tmp_path_factory.mktemp("page") / "report.html")
        return path.as_uri()

    return written


@pytest.fixture(scope="module")
def tab(browser):
    context = browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(20_000)
    return context.new_page()


@pytest.fixture
def show(tab):
    """Opens an address afresh, and fails the test if the page logs an error or asks for another file."""
    trouble = []
    listeners = {
        "pageerror": lambda error: trouble.append(error.stack),
        "console": lambda message: trouble.append(message.text),
        "request": lambda request: request.url.endswith("/report.html") or trouble.append(request.url),
    }

    def show(address, width=1240, scheme="light"):
        tab.goto("about:blank")
        tab.set_viewport_size({"width": width, "height": 900})
        tab.emulate_media(color_scheme=scheme)
        tab.goto(address)
        return tab

    for event, listener in listeners.items():
        tab.on(event, listener)
    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert trouble == []


@pytest.fixture(scope="session")
def small(study, written):
    texts = [f"🙂 {number} to New York on Monday {end}" for number, end in enumerate(ENDINGS)]
    built = study().corpus([(text, [CITY, DATE]) for text in texts])
    answers = [[CITY, DATE], [CITY], [("city", "York"), DATE], [CITY, ("person", "Monday")], [], [DATE]]
    built.cell("kv", answers, replies={4: {"valid": False, "reply": "oops"}})
    return written(analyse(built.cell("xml", [answers[0], [CITY], [], [], [], []]).results()))


@pytest.fixture(scope="session")
def large_report(study):
    """Two corpora and two models, where a tagger wins. BIG's `json` writes `city` as `person` on snips."""
    built = study()
    for data, split in [("atis", "dev"), ("atis", "test"), ("snips", "test")]:
        built.random_corpus(30, data, split)
        for size in [20, None] if data == "snips" else [None]:
            where = {"data": data, "split": split, "train_size": size, "train_sentences": size or 900}
            ending = f" train-size={size}" * bool(size)
            tagger = {"model": None, "system": "crf", "baseline": True, "sentences_per_second": 4000}
            built.system(f"crf{ending}", 0.3 if size else 0.95, **tagger, **where)
            for (model, accuracy), name in product([(SMALL, 0.3), (BIG, 0.75)], ["json free", "kv free"]):
                about = {"model": model, "sentences_per_second": accuracy, "prices": [503.7, 503.7, 503.7]}
                about["tokens"] = 100 if name == "kv free" else 116
                built.system(name + ending, accuracy, seed=size or 0, **about, **where)
    for row in built.predictions:
        for each in row["mentions"] * ("crf" in row["cell"]):
            each["confidence"] = 0.95 if each["value"][-1].isdigit() else 0.85
        for each in row["mentions"] * (row["cell"] == PLANTED):
            each["label"] = each["label"].replace("city", "person")
    for row in built.sentences["snips", "test"]:
        row |= {"file": "snips.jsonl", "line": 200 + row["sentence"], "id": f"s{row['sentence']}"}
        # Errors in the gold: a span is dropped from two sentences, and "go" is labelled in another.
        if row["sentence"] < 4:
            row["gold"] = row["gold"][1:]
        if row["sentence"] == 9:
            row["gold"].insert(0, {"label": "city", "value": "go", "start": 0, "end": 2})
    guided = {"replies": {n: {"settled": 1} for n in range(9)}, "answered": range(25), "data": "atis"}
    notes = (
        f"{SMALL} on atis test: cut off.",
        f"{BIG}: slow.",
        "snips is free.",
        "atis. Terms.",
        "Nothing else.",
    )
    results = built.system("kv guided", 0.7, model=BIG, **guided).results(notes)
    selection = choose(replace(results, cells=results.cells.filter(model=BIG)))
    return analyse(results, selections=[selection], commands={"None/atis/dev/crf": "client extract FILE"})


@pytest.fixture(scope="session")
def large(large_report, written):
    return written(large_report)
