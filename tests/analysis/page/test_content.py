"""What the report's page says: its recommendation, tables, charts and notes."""

import json
from xml.etree import ElementTree

import polars as pl
import pytest

from slotbench.analysis import analyse
from slotbench.analysis import page as page_module
from slotbench.analysis.confusions import cause_in_words
from slotbench.client import Study, evaluate, select

SMALL, BIG = "HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen2.5-7B-Instruct"
PLANTED = f"{BIG}/snips/test/json free"


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def rows(page):
    return page.locator("article").evaluate_all("nodes => nodes.map((node) => +node.dataset.row)")


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_text("utf-8")


def test_intents_have_a_section_only_in_a_run_that_predicts_them(show, small, tmp_path):
    run = evaluate(Study(data="demo", systems="copy", baselines="counts", metric="frame", out=tmp_path))
    tab = show((run.folder / "report.html").as_uri())
    assert f"{run.report.cells['intent_accuracy'][0]:.1f}" in tab.inner_text("#intents")
    tab.get_by_text("Most confused intents").click()
    tab.locator("#intents").get_by_text("given the wrong intent").wait_for()
    assert show(small).locator("#intents").is_hidden()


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
    assert "The gold annotation of atis test has no likely error in 30 sentences" in page.inner_text("#gold")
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


def test_how_much_dev_is_enough_agrees_with_the_recommendation(show, large):
    page = show(f"{large}#corpus=atis&at=dev")
    assert texts(page, "#dev tbody tr > *")[:3] == ["all models", "atis", "crf"]
    page.select_option("#model", SMALL)
    assert texts(page, "#dev tbody tr > *")[:3] == [SMALL, "atis", "crf"]
    assert page.locator("#dev figure").count() == 1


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
