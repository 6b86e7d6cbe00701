"""The report in headless Chromium, with the network off."""

from dataclasses import replace

import pytest

from slotbench.analysis import analyse
from slotbench.analysis.page import sample
from slotbench.analysis.selection import choose

CITY, DATE = ("city", "New York"), ("date", "Monday")
SCRIPT = "</script><script>window.ran = 1</script><!--<img src=x onerror='window.ran = 1'>"


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report's page, and fails the test if that logs an error or asks for another file."""
    context, trouble = browser.new_context(offline=True, viewport={"width": 1200, "height": 900}), []
    context.set_default_timeout(20_000)

    def show(report):
        path = tmp_path / "report.html"
        report.write_html(path)
        page = context.new_page()
        page.on("pageerror", trouble.append)
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        page.goto(path.as_uri())
        return page

    yield show
    context.close()
    assert trouble == []


@pytest.fixture(scope="module")
def small(study):
    built = study().corpus([(f"🙂 {number} to New York on Monday", [CITY, DATE]) for number in range(6)])
    answers = [[CITY, DATE], [CITY], [("city", "York"), DATE], [CITY, ("person", "Monday")], [], [DATE]]
    built.cell("kv", answers, replies={4: {"valid": False, "reply": "oops"}})
    return analyse(built.cell("xml", [answers[0], [CITY], [], [], [], []]).results())


@pytest.fixture(scope="module")
def large(study):
    built = study()
    for data, split in [("atis", "dev"), ("atis", "test"), ("snips", "test")]:
        where = {"data": data, "split": split}
        built.random_corpus(60, **where).system("floor", 0.5, model=None, **where)
        for model, accuracy in [
            ("HuggingFaceTB/SmolLM2-135M-Instruct", 0.3),
            ("Qwen/Qwen2.5-7B-Instruct", 0.9),
        ]:
            built.system("json", accuracy, model=model, **where).system("kv", accuracy, model=model, **where)
    guided = {
        "examples": "covering-10",
        "replies": {n: {"settled": 1} for n in range(9)},
        "answered": range(50),
    }
    results = built.system("value-first guided covering", 0.7, model=model, data="atis", **guided).results()
    return analyse(results, selections=[choose(replace(results, cells=results.cells.filter(model=model)))])


def rows(page):
    return [
        int(text.split()[-1]) for text in page.locator("article > .line:first-child .who").all_inner_texts()
    ]


def test_the_verdict_comes_first_and_the_scores_follow(show, small):
    page = show(small)
    assert page.locator("main section").first.locator("li").all_inner_texts() == small.verdicts
    best = page.locator(".scores tbody tr").first.locator("td").all_inner_texts()
    assert best[:2] == ["kv", f"{small.cells['micro_f1'].max():.1f}"]
    assert page.locator("#incomplete, .flag").count() == 0


def test_spans_are_highlighted_by_code_point_beside_the_raw_reply(show, small):
    page = show(small)
    gold, predicted = page.locator("article").nth(2).locator(".line").all()
    assert gold.locator("mark").all_inner_texts() == ["New York", "Monday"]
    assert predicted.locator("mark.wrong").all_inner_texts() == ["York"]
    assert predicted.locator("mark.correct").all_inner_texts() == ["Monday"]
    assert predicted.locator(".problems").inner_text() == "wrong boundary · city: York"
    assert predicted.locator(".reply").inner_text() == "city: York\ndate: Monday"


def test_sentences_are_filtered_by_error_label_and_text(show, small):
    page = show(small)
    kinds = {
        "any": [1, 2, 3, 4, 5],
        "wrong_label": [3],
        "invalid_syntax": [4],
        "cut_off": [],
        "missed": [1, 4, 5],
    }
    for kind, expected in kinds.items():
        page.select_option("#kind", kind)
        assert rows(page) == expected, kind
    page.select_option("#label", label="date")
    assert rows(page) == [1, 4]
    page.fill("#search", "4 TO")
    assert rows(page) == [4]
    assert page.inner_text("#found") == "1 of 6 sentences."


def test_two_recipes_show_where_they_disagree(show, small):
    page = show(small)
    assert page.is_disabled("#disagree")
    page.select_option("#second", label="xml")
    page.check("#disagree")
    assert rows(page) == [2, 3, 5]


def test_a_label_in_the_table_leads_to_its_sentences(show, small):
    page = show(small)
    page.locator("#labels").get_by_role("button", name="person").click()
    assert rows(page) == [3]


def test_markup_in_any_text_stays_text(show, study):
    pairs, about = [(SCRIPT, SCRIPT)], {"data": SCRIPT, "labels": [SCRIPT], "signature": f'">{SCRIPT}'}
    built = study().corpus([(f"say {SCRIPT}", pairs)] * 3, data=SCRIPT)
    for model in (SCRIPT, f'"{SCRIPT}'):
        built.cell(SCRIPT, [pairs] * 3, model=model, **about).cell("kv", [[]] * 3, model=model, **about)
    page = show(analyse(built.results(notes=(SCRIPT,))))
    assert page.evaluate("window.ran") is None
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    for place in ("h1", "#verdict .note", "#labels button", "article mark", "article .tag", "article .reply"):
        assert SCRIPT in page.locator(place).first.inner_text()


def test_a_study_has_every_chart_and_marks_what_is_incomplete(show, large):
    page = show(large)
    for part in (
        "#incomplete",
        ".heat",
        ".scores .flag",
        ".differences .flag",
        ".cost svg",
        "#dev-fraction svg",
    ):
        assert page.locator(f"{part}:visible").count(), part
    assert page.locator(".heat td").count() == 3 * 3
    assert "Model%" in page.locator(".scores:visible thead").inner_text()
    assert "value-first guided covering (incomplete)" in page.inner_text("#labels thead")
    assert page.locator("article").count() == 20
    page.click("#more")
    assert page.locator("article").count() == 60


def test_the_corpus_and_model_menus_narrow_the_page(show, large):
    page = show(large)
    page.select_option("#split", label="atis dev")
    assert page.locator(".scores:visible small").all_inner_texts() == ["atis dev"]
    assert page.locator(".selection:visible").count() == 1
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    page.select_option("#model", model)
    assert page.locator(".scores .group:visible").all_inner_texts() == [model]
    assert page.locator("#first option:checked").inner_text().startswith(model)
    assert page.locator(".selection:visible").count() == 0


def test_nothing_overflows_a_laptop_and_only_tables_scroll_on_a_phone(show, large):
    page = show(large)
    overflowing = (
        "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).map(node => node.innerText)"
    )
    assert page.locator("html, .scroll:visible").evaluate_all(overflowing) == []
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("html").evaluate_all(overflowing) == []


@pytest.mark.parametrize(("limit", "value"), [("MOST_REPLIES", 160), ("MOST_BYTES", 20_000)])
def test_a_run_too_large_for_the_page_shows_a_sample_and_says_so(show, large, monkeypatch, limit, value):
    monkeypatch.setattr(sample, limit, value)
    page = show(large)
    assert "a random sample of the 60 that were scored" in page.inner_text("#found")
    shown = rows(page)
    assert shown != list(range(len(shown)))
    assert len(page.text_content("#data")) < 25_000
