"""Using a page: filters, navigation, small screens, accessibility and untrusted text."""

from itertools import product

import pytest
from axe_playwright_python.sync_playwright import Axe

from slotbench.analysis import analyse
from slotbench.client import Span
from slotbench.client.extraction.outputs.page import HtmlWriter
from slotbench.client.extraction.result import Extraction

SCRIPT = "</script><script>window.ran = 1</script><!--<img src=x onerror='window.ran = 1'>"
SMALL, BIG = "HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen2.5-7B-Instruct"


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def rows(page):
    return page.locator("article").evaluate_all("nodes => nodes.map((node) => +node.dataset.row)")


def beyond_the_screen(page):
    return page.evaluate(
        """() => [...document.querySelectorAll("h1, h2, p, dd, td, th, li, select, svg text, .text")]
            .map((node) => [node.getBoundingClientRect(), node.textContent])
            .flatMap(([box, text]) => (box.left < 0 || box.right > innerWidth ? text : []))"""
    )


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
