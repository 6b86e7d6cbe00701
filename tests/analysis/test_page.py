"""The report in headless Chromium, with the network off."""

import json
from dataclasses import replace
from itertools import product
from xml.etree import ElementTree

import polars as pl
import pytest
from axe_playwright_python.sync_playwright import Axe

from slotbench.analysis import analyse
from slotbench.analysis import page as page_module
from slotbench.analysis.confusions import cause_in_words
from slotbench.analysis.selection import choose
from slotbench.client import Span, Study, evaluate, select
from slotbench.client.extraction.outputs.page import HtmlWriter
from slotbench.client.extraction.result import Extraction

CITY, DATE = ("city", "New York"), ("date", "Monday")
SCRIPT = "</script><script>window.ran = 1</script><!--<img src=x onerror='window.ran = 1'>"
ENDINGS = ["McDonald’s", "Łódź", "パリ", "バリ", "", "for crème"]
SMALL, BIG = "HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen2.5-7B-Instruct"
PLANTED = f"{BIG}/snips/test/json free"


@pytest.fixture(scope="module")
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


def test_intents_have_a_section_only_in_a_run_that_predicts_them(show, small, tmp_path):
    run = evaluate(Study(data="demo", systems="copy", baselines="counts", metric="frame", out=tmp_path))
    tab = show((run.folder / "report.html").as_uri())
    assert f"{run.report.cells['intent_accuracy'][0]:.1f}" in tab.inner_text("#intents")
    tab.get_by_text("Most confused intents").click()
    tab.locator("#intents").get_by_text("given the wrong intent").wait_for()
    assert show(small).locator("#intents").is_hidden()


@pytest.fixture(scope="module")
def small(study, written):
    texts = [f"🙂 {number} to New York on Monday {end}" for number, end in enumerate(ENDINGS)]
    built = study().corpus([(text, [CITY, DATE]) for text in texts])
    answers = [[CITY, DATE], [CITY], [("city", "York"), DATE], [CITY, ("person", "Monday")], [], [DATE]]
    built.cell("kv", answers, replies={4: {"valid": False, "reply": "oops"}})
    return written(analyse(built.cell("xml", [answers[0], [CITY], [], [], [], []]).results()))


@pytest.fixture(scope="module")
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


@pytest.fixture(scope="module")
def large(large_report, written):
    return written(large_report)


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def rows(page):
    return page.locator("article").evaluate_all("nodes => nodes.map((node) => +node.dataset.row)")


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_text("utf-8")


def beyond_the_screen(page):
    return page.evaluate(
        """() => [...document.querySelectorAll("h1, h2, p, dd, td, th, li, select, svg text, .text")]
            .map((node) => [node.getBoundingClientRect(), node.textContent])
            .flatMap(([box, text]) => (box.left < 0 || box.right > innerWidth ? text : []))"""
    )


def test_it_opens_on_one_recommendation_for_each_corpus(show, large, large_report):
    page, (atis, snips) = show(large), large_report.recommendations
    assert texts(page, ".answer .lead") == [atis.summary, snips.summary]
    assert texts(page, ".answer:first-child dt") == [
        *("System to use on atis", "Micro F1 on dev", "Micro F1 on test", "Cost")
    ]
    assert texts(page, ".answer:first-child dt + dd")[:3] == ["crf", f"{atis.f1:.1f}", f"{atis.test_f1:.1f}"]
    assert texts(page, ".command") == ["To use it: client extract FILE"]
    assert page.locator(".command").bounding_box()["y"] < 600
    # A tagger is listed once for each split, at the top.
    assert texts(page, "#scores tr:has(.chosen) bdi:first-child")[0] == "crf"
    assert page.locator("#scores tbody tr:first-child .chosen").count() == 3
    assert page.locator("#scores .chosen").count() == 3


def test_the_verdict_and_its_notes_follow_the_model_and_corpus(show, large, large_report):
    page = show(f"{large}#open=notes")
    assert len(texts(page, "#verdict .note")) == 5
    page.select_option("#corpus", "snips")
    page.select_option("#model", SMALL)
    assert texts(page, "#verdict .note") == ["snips is free.", "Nothing else."]
    own = [each.text for each in large_report._verdicts if (each.model, each.data) == (SMALL, "snips")]
    assert texts(page, "#findings li") == own
    assert any(text.startswith("Learning curve") for text in own)
    assert BIG not in page.inner_text("main")


def test_the_verdict_is_on_the_mean_over_draws(show, hundred, written):
    built = hundred()
    for name, scores in {"kv": (80, 50, 50), "xml": (70, 70, 70)}.items():
        for draw, right in enumerate(scores):
            built.scoring(f"{name} free {draw}", right, repeat=draw)
    page = show(written(analyse(built.results())))
    assert texts(page, ".tiles dt + dd")[:2] == ["xml free", "70.0"]
    assert texts(page, "#scores tbody th .strong") == ["xml free"]
    assert "The table covers one draw" in page.inner_text("#why .note")


def test_the_page_of_a_folder_shows_evaluate_and_select_together(show, tmp_path, monkeypatch):
    monkeypatch.setenv("SLOTBENCH_HOME", str(tmp_path / "home"))
    study = Study(data="demo", systems=["copy", "counts"], baselines=[], out=tmp_path / "run")
    evaluate(study)
    select(study)
    page = show((tmp_path / "run/report.html").as_uri())
    assert texts(page, "#scores h3") == ["demo test", "demo train+dev"]
    assert texts(page, ".tiles dt")[:3] == [
        "System to use on demo",
        "Micro F1 on train+dev",
        "Micro F1 on test",
    ]
    assert texts(page, "article .source")[0].startswith("demo/train.jsonl, line 1")


def test_costs_have_a_name_and_enough_digits(show, large):
    page = show(f"{large}#corpus=snips&model={BIG}&open=costs")
    column = texts(page, "#tables thead th").index("Cost") + 1
    assert {"55.4", "63.4"} <= {text[:4] for text in texts(page, f"#tables tbody tr > :nth-child({column})")}


@pytest.mark.parametrize("loser", [f"{SMALL}: json free", f"{BIG}: kv guided"])
def test_a_difference_is_broken_down_as_in_python(show, large, large_report, loser):
    """The guided cell lacks some sentences, so the page counts on those that both have."""
    page = show(f"{large}#split=atis test&loser={loser}&open=causes")
    shares = large_report.breakdown("None/atis/test/crf", loser.replace(": ", "/atis/test/"))
    expected = [
        [cause_in_words(row).replace("`", ""), f"{row['share']:.1f}", str(row["b"]), str(row["a"])]
        for row in shares.filter(abs(pl.col("share")) > 1e-9).to_dicts()
    ]
    shown = texts(page, "#why tbody tr > *")
    assert sorted(shown[at : at + 4] for at in range(0, len(shown), 4)) == sorted(expected)
    assert f"trails crf by {shares['share'].sum():.1f} micro F1" in page.inner_text("#why .lead")
    page.click("#by-kind")
    by_kind = dict(shares.group_by("kind").agg(pl.sum("share")).rows())
    assert texts(page, "#why tbody tr:first-child > *")[:2] == [
        max(by_kind, key=by_kind.get).replace("_", " "),
        f"{max(by_kind.values()):.1f}",
    ]


def test_a_planted_confusion_is_named_and_its_count_opens_its_sentences(show, large, large_report):
    page = show(f"{large}#corpus=snips&confused={BIG}: json free&at=confusions&search=old")
    count = large_report.confusions.filter(cell=PLANTED, gold="city", predicted="person")["count"].item()
    assert f"city labelled as person ({count})" in page.inner_text("#confusions .lead")
    assert {"Missed", "Wrong boundary", "as person"} <= set(texts(page, "#confusions thead th"))
    assert texts(page, "#confusions tbody th em")
    page.locator("#confusions").get_by_role("button", name="city labelled as person").click()
    assert (page.input_value("#first"), page.input_value("#search")) == (f"{BIG}: json free", "")
    assert sum("wrong label · person" in text for text in texts(page, "article .problems li")) >= count
    assert all("wrong label · person" in text for text in texts(page, "article"))
    assert 0 < len(rows(page)) <= count


def test_likely_errors_in_the_gold_have_their_source_and_can_be_downloaded(show, large, large_report):
    page, found = show(f"{large}#at=gold"), large_report.suspect_gold.filter(data="snips")
    assert set(found["kind"]) >= {"missing", "extra"}
    assert "snips.jsonl, line 209, id s9" in texts(page, "#gold tbody th")
    assert "The gold labels of atis test have no likely error in 30 sentences" in page.inner_text("#gold")
    assert "--folds 5" in page.inner_text("#gold .note")
    table = pl.read_csv(downloaded(page, page.get_by_role("button", name="Download CSV")).encode())
    assert table["line"].to_list() == found["line"].to_list()
    tasks = json.loads(downloaded(page, page.get_by_role("button", name="Label Studio tasks")))
    assert {task["data"]["id"] for task in tasks} == set(found["id"])


def test_long_texts_limit_the_likely_errors_that_the_page_holds(show, large_report, written, monkeypatch):
    monkeypatch.setattr(page_module, "MAX_SUSPECT_BYTES", 1)
    page = show(f"{written(large_report)}#corpus=snips&at=gold")
    assert page.locator("#gold tbody tr").count() == 1
    assert "To get them all, run client report --export" in page.inner_text("#gold")


def test_a_system_keeps_its_colour_and_charts_can_be_read_and_saved(show, large):
    page = show(f"{large}#corpus=snips&show=curve&show=cost&show=confidence")

    def looks(section):
        keys = page.locator(f"#{section} .legend li").evaluate_all(
            """(keys) => keys.map((key) => [
                key.textContent.split(",")[0], getComputedStyle(key.querySelector("g")).color])"""
        )
        return dict(keys)

    everyone = looks("curve")
    assert len(set(everyone.values())) == len(everyone) == 5
    assert looks("cost") == everyone
    assert looks("confidence") == {"crf": everyone["crf"]}
    page.select_option("#model", SMALL)
    assert looks("cost")["kv free"] == everyone[f"{SMALL}: kv free"]
    page.locator("#confidence summary").press("Enter")
    assert page.get_by_role("listitem").filter(has_text="crf, --min-confidence 0.9: ").is_visible()
    saved = ElementTree.fromstring(downloaded(page, page.locator("#curve").get_by_role("button", name="SVG")))
    assert {"Labelled sentences", "crf", "kv free"} <= set(saved.itertext())


@pytest.mark.parametrize(("section", "name"), [("differences", "comparisons"), ("tables", "details")])
def test_a_table_has_the_same_text_as_in_the_terminal(show, hundred, written, section, name):
    report = analyse(hundred().scoring("kv", 70).scoring("json", 40).scoring("xml", 65).results())
    table, page = report.tables[name], show(written(report) + "#open=details")
    shown = [number for number, column in enumerate(table.frame.columns) if column not in table.sections]
    headings = [text.lower() for text in texts(page, f"#{section} thead th")]
    assert headings == [table.frame.columns[number].lower() for number in shown]
    cells = texts(page, f"#{section} tbody tr > :not(.plot)")
    assert cells == [row[number] for row in table.rows() for number in shown]
    assert texts(page, f"#{section} .note") == [table.note]


def test_errors_are_counted_and_intervals_drawn_for_each_system(show, small):
    page = show(small)
    kinds = ["Invalid syntax", "Wrong boundary", "Wrong label", "Missed"]
    assert texts(page, "#errors thead th") == ["Recipe", "Sentences", *kinds]
    assert texts(page, "#errors tbody tr:first-child > *") == ["kv", "6", "1", "1", "1", "4"]
    bars = ("#scores tbody .track i", "#differences tbody .track.unsure i")
    assert [page.locator(each).count() for each in bars] == [2, 1]


def test_a_tie_and_the_rule_of_six_are_explained(show, hundred, written):
    built = hundred().scoring("kv", 70).scoring("json", range(10, 80)).scoring("xml", 65)
    page = show(written(analyse(built.results())))
    assert "It ties with " in page.inner_text(".answer")
    assert "Too few: the systems differ on fewer than 6 sentences" in page.text_content("#differences .note")


def test_spans_are_highlighted_by_code_point_beside_the_raw_reply(show, small):
    gold, predicted = show(small).locator("article").nth(2).locator(".line").all()
    assert texts(gold, "mark") == ["New York", "Monday"]
    assert (texts(predicted, "mark.wrong"), texts(predicted, "mark.correct")) == (["York"], ["Monday"])
    assert texts(predicted, ".problems, .reply") == [
        "wrong boundary · city: York",
        "city: York\ndate: Monday",
    ]


def test_sentences_are_filtered_and_the_filters_can_be_cleared(show, small):
    page = show(f"{small}#sentences")
    for kind, expected in {"any": [1, 2, 3, 4, 5], "invalid_syntax": [4], "missed": [1, 4, 5]}.items():
        page.select_option("#kind", kind)
        assert rows(page) == expected, kind
    page.fill("#search", " CREME ")
    assert (rows(page), page.inner_text("#found")) == ([5], "1 of 6 sentences.")
    page.select_option("#label", label="date")
    assert rows(page) == []
    page.click("#clear")
    assert (len(rows(page)), page.input_value("#search")) == (6, "")
    assert page.is_disabled("#disagree")
    page.select_option("#second", "xml")
    page.check("#disagree")
    assert rows(page) == [2, 3, 5]
    # With a label, an error or a disagreement on another label does not count.
    page.select_option("#label", label="person")
    assert rows(page) == [3]
    page.uncheck("#disagree")
    page.select_option("#label", label="city")
    page.select_option("#kind", "any")
    assert rows(page) == [2, 4, 5]


def test_search_ignores_accents_and_curly_quotes_but_not_other_letters(show, small):
    page = show(f"{small}#sentences")
    for typed, expected in {"McDonald's": [0], "lodz": [1], "パリ": [2], "ﾊﾞﾘ": [3], "ハリ": []}.items():
        page.fill("#search", typed)
        assert rows(page) == expected, typed


def test_two_systems_stay_two_on_a_corpus_that_lacks_one(show, large):
    page = show(f"{large}#split=atis test&first={BIG}: kv guided&second=crf&at=sentences")
    page.select_option("#corpus", "snips")
    first, second = (page.input_value(menu) for menu in ("#first", "#second"))
    assert first != second == "crf"
    assert texts(page, "article:first-child .who:not(.source)") == ["Gold", first, second]


def test_labels_are_sorted_and_open_the_errors_of_that_system(show, small):
    page = show(f"{small}#at=labels&first=kv&search=old")
    assert texts(page, "#labels tbody td small")[0] == "P 75.0 · R 50.0"
    heading = page.locator("#labels thead").get_by_role("button", name="kv")
    # A label without gold comes last in either order.
    for expected in (["city", "date", "person"], ["date", "city", "person"]):
        heading.press("Enter")
        assert texts(page, "#labels tbody th") == expected
        assert texts(page, ":focus") == ["kv"]
    page.locator("#labels thead").get_by_role("button", name="xml").click()
    page.get_by_role("button", name="date", exact=True).press("Enter")
    assert (page.input_value("#first"), rows(page)) == ("xml", [1, 2, 3, 4, 5])
    assert texts(page, ":focus") == ["Sentences"]
    page.click("#labels summary")
    page.locator("#labels").get_by_label("xml").uncheck()
    assert texts(page, "#labels thead th") == ["Label", "Gold", "kv"]


def test_a_signature_can_be_copied(show, small):
    page = show(small)
    page.get_by_role("button", name="signature of kv").click()
    page.get_by_text("Copied.").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").startswith("model:m|format:kv|match:pairs")


def test_every_section_follows_the_menus_and_all_returns(show, large):
    page = show(f"{large}#open=details&open=curves&first={BIG}: json free&second=crf")
    everything = texts(page, ".drawn")
    for part in ("#incomplete", "#heat td", "#selection td", "#guidance figure", "#confidence figure"):
        assert page.locator(part).count(), part
    page.select_option("#corpus", "snips")
    assert [text for text in texts(page, ".drawn") if "atis" in text] == []
    page.select_option("#model", SMALL)
    assert sorted(texts(page, "#curve .legend li")) == ["crf", "json free", "kv free"]
    # The gold is checked with every model.
    assert [text for text in texts(page, "section:not(#gold) .drawn") if BIG in text] == []
    assert [page.input_value(menu) for menu in ("#first", "#second")] == [f"{SMALL}: json free", "crf"]
    page.select_option("#corpus", "")
    page.select_option("#model", "")
    assert texts(page, ".drawn") == everything


def test_the_address_holds_the_view_and_back_returns_to_it(show, large):
    page = show(f"{large}#show=sentences")
    page.select_option("#corpus", "snips")
    page.select_option("#kind", "missed")
    page.click("#contents summary")
    page.get_by_role("link", name="Errors by kind").press("Enter")
    assert texts(page, "h2:focus") == ["Errors by kind"]
    address, seen = page.url, page.inner_text("main")
    page.select_option("#corpus", "atis")
    page.go_back()
    assert (page.input_value("#corpus"), page.inner_text("main")) == ("snips", seen)
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("#corpus"), page.inner_text("main")) == ("snips", seen)
    page = show(address)
    assert (page.input_value("#kind"), page.inner_text("main")) == ("missed", seen)
    assert 0 < page.locator("#errors h2").bounding_box()["y"] < 200


def test_the_view_and_the_focus_follow_the_address_back_and_shift_tab(show, large):
    page = show(f"{large}#at=errors")

    def focus_is_in_view():
        box, menu = page.locator(":focus").bounding_box(), page.locator("nav").bounding_box()
        return menu["y"] + menu["height"] <= box["y"] < 900

    page.goto(f"{large}#at=labels")
    page.locator("#labels h2:focus").wait_for()
    assert focus_is_in_view()
    page.go_back()
    page.locator("#errors h2:focus").wait_for()
    assert focus_is_in_view()
    page.locator("#errors tbody button").last.press("Enter")
    page.go_back()
    page.locator("#errors tbody button:focus").wait_for()
    page.evaluate("scrollBy(0, document.activeElement.getBoundingClientRect().top - 110)")
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        assert focus_is_in_view()


def test_how_much_dev_is_enough_agrees_with_the_recommendation(show, large):
    page = show(f"{large}#corpus=atis&at=dev")
    assert texts(page, "#dev tbody tr > *")[:3] == ["all models", "atis", "crf"]
    page.select_option("#model", SMALL)
    assert texts(page, "#dev tbody tr > *")[:3] == [SMALL, "atis", "crf"]
    assert page.locator("#dev figure").count() == 1


def test_a_phone_gets_a_short_page_and_keeps_the_menu(show, large):
    page = show(f"{large}#corpus=snips", width=390)
    assert page.evaluate("document.body.scrollHeight") < 4000
    page.evaluate("scrollTo(0, 2000)")
    assert page.locator("#contents summary").bounding_box()["y"] < 50


@pytest.mark.parametrize(("width", "scheme"), [(1240, "light"), (390, "dark")])
def test_it_fits_the_screen_and_passes_an_accessibility_check(show, large, width, scheme):
    shown = "".join(f"&show={id}" for id in ("confusions", "labels", "sentences", "gold", "curve", "errors"))
    page = show(f"{large}#corpus=snips&open=columns{shown}", width, scheme)
    assert beyond_the_screen(page) == []
    red = page.evaluate("+getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (red < 50) == (scheme == "dark")
    # Three sentences are as good as twenty, and the check takes time for every element.
    found = Axe().run(
        page, {"exclude": ["article:nth-of-type(n + 4)"]}, {"resultTypes": ["violations"], "preload": False}
    )
    assert found.violations_count == 0, found.generate_report()


def test_markup_in_any_text_stays_text(show, study, written):
    pairs, about = [(SCRIPT, SCRIPT)], {"data": SCRIPT, "labels": [SCRIPT], "signature": f'">{SCRIPT}'}
    built = study().corpus([(f"say {SCRIPT}", pairs)] * 3, data=SCRIPT)
    for model in (SCRIPT, f'"{SCRIPT}'):
        built.cell(SCRIPT, [pairs] * 3, model=model, **about).cell("kv", [[]] * 3, model=model, **about)
    page = show(written(analyse(built.results(notes=(f"</noscript>{SCRIPT}",)))) + f"#search={SCRIPT}")
    assert page.evaluate("window.ran") is None
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    for place in ("h1", "#verdict .note", "#labels tbody", "#cost .legend", "#why", "mark", ".tag", ".reply"):
        assert SCRIPT in page.locator(place).first.text_content()


def test_nested_spans_right_to_left_and_long_names_on_a_phone(show, study, written):
    pairs = [("airline", "بنك القاهرة"), ("city", "القاهرة"), ("x" * 200, "زرت")]
    built = study().corpus([("زرت بنك القاهرة اليوم", pairs)], data="d" * 200)
    for name in ("kv", "y" * 200):
        built.cell(name, [pairs], model="m" * 200, data="d" * 200)
    page = show(written(analyse(built.results())) + "#show=labels&at=sentences", width=390)
    gold = page.locator("article .text").first
    assert (texts(gold, "mark.nested"), texts(gold, ".tag")[1:]) == (["القاهرة"], ["city", "airline"])
    assert gold.evaluate("node => getComputedStyle(node).direction") == "rtl"
    assert beyond_the_screen(page) == []


def test_100_cells_stay_readable(show, study, written):
    built = study().random_corpus(12)
    for name, shots in product(["bio", "json", "kv", "xml"], range(25)):
        built.system(f"{name} free shots={shots}", 0.3 + shots / 50, settings={"shots": shots})
    report = analyse(built.results())
    assert (len(report.comparisons), len(report.tables["comparisons"].frame)) == (4950, 99)
    assert max(map(len, report.verdicts)) < 400
    page = show(written(report) + "#show=cost&show=effects")
    counts = [page.locator(part).count() for part in ("#scores tbody tr", "#effects tbody tr", "#cost li")]
    assert counts == [6, 2, 4]
    page.get_by_role("button", name="Show all 100").click()
    assert page.locator("#scores tbody tr").count() == 100
    assert beyond_the_screen(page) == []


@pytest.mark.parametrize(("limit", "value"), [("MAX_REPLIES", 60), ("MAX_BYTES", 6000)])
def test_a_run_too_large_for_the_page_shows_a_sample_and_says_so(
    show, hundred, written, monkeypatch, limit, value
):
    monkeypatch.setattr(page_module, limit, value)
    page = show(written(analyse(hundred().scoring("kv", 50).results())) + "#sentences")
    assert "a random sample of the 100 that were scored" in page.inner_text("#found")
    page.click("#more")
    assert 10 < len(shown := rows(page)) < 100
    assert shown != list(range(len(shown)))


def test_a_run_without_replies_or_cells_opens(show, hundred, written):
    assert "no replies" in show(written(analyse(hundred().scoring("kv", 0, []).results()))).inner_text("main")
    assert "Nothing was scored" in show(written(analyse(hundred().results()))).inner_text("main")


def test_the_labelled_page_of_extract(show, tmp_path):
    text, sure, doubtful = "زرت القاهرة دبي اليوم", Span(4, 11, "city"), Span(12, 15, "town")
    with (path := tmp_path / "report.html").open("wb") as sink:
        writer = HtmlWriter(sink, path, ["town", "city"])
        writer.start()
        writer.add(Extraction(text, (sure, doubtful), confidences={sure: 1, doubtful: 0.31}))
        writer.add(Extraction("زرت Oslo Rome", (Span(4, 8, "city"),)))
        writer.finish()
    page = show(path.as_uri(), width=390, scheme="dark")
    assert (texts(page, "h1"), texts(page, "#legend bdi")) == (["Labelled texts"], ["city", "town"])
    marks = page.locator("article:first-child :is(mark, bdi)")
    assert marks.all_text_contents() == ["القاهرة", "city 100%", "دبي", "town 31%"]
    lefts = [each.bounding_box()["x"] for each in marks.all()]
    assert lefts == sorted(lefts, reverse=True)
    lines = marks.evaluate_all("nodes => nodes.map((node) => getComputedStyle(node).textDecorationStyle)")
    assert (lines[0], lines[2]) == ("solid", "wavy")
    assert page.evaluate("+getComputedStyle(document.documentElement).backgroundColor.match(/\\d+/)[0]") < 50
    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
    assert found.violations_count == 0, found.generate_report()
