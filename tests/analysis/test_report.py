"""The report as a whole: its JSON, its notebook view, and runs that are incomplete or empty."""

import json

import pytest

from slotbench.analysis import analyse


def test_an_incomplete_run_is_marked_wherever_it_is_shown(built):
    built.scoring("kv", 70).scoring("json", 60)
    built.scoring("kv grammar", 40, range(50)).scoring("json grammar", 65)
    report = analyse(built.results())
    printed = report.to_dict()
    assert not printed["complete"]
    assert [(cell["name"], cell["failed"]) for cell in printed["cells"] if not cell["complete"]] == [
        ("kv grammar", 50)
    ]
    assert "incomplete: 50 of 400 replies are missing" in report.verdicts[0]
    unmarked = [
        name for name, table in report.tables.items() if "incomplete" not in f"{table.rows()}{table.note}"
    ]
    assert unmarked == []


def test_a_run_with_no_replies_still_has_a_report(built, tmp_path):
    report = analyse(built.cell("kv", {}).cell("xml", {}).cell("floor", {}, model=None).results())
    assert report.verdicts[0].endswith("there are no replies to score.")
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["cells"][0]["micro_f1"] is None
    assert report.export(tmp_path)
    report.write_html(tmp_path / "report.html")
    assert "This run is incomplete" in (tmp_path / "report.html").read_text()


def test_a_run_with_no_cells_is_empty(study, tmp_path):
    report = analyse(study().results())
    assert (report.verdicts, report.to_dict()["cells"]) == ([], [])
    report.write_html(tmp_path / "report.html")


def test_json_has_the_documented_keys(built):
    built.scoring("kv", 70).scoring("floor", 40, model=None)
    printed = json.loads(json.dumps(analyse(built.results()).to_dict(), allow_nan=False))
    keys = "id model data split recipe format decoding retrieval sentences failed truncated valid_rate"
    assert {*keys.split(), "micro_f1", "macro_f1", "micro_ci"} <= printed["cells"][0].keys()
    assert printed["floors"][0].keys() == printed["cells"][0].keys()
    assert {"a", "b", "delta", "ci", "significant"} <= printed["comparisons"][0].keys()


def test_an_unknown_metric_is_refused(built):
    with pytest.raises(ValueError, match="use one of micro, macro, sentence"):
        analyse(built.results(), metric="weighted")


def test_a_notebook_shows_the_verdict_and_keeps_text_as_text(hundred):
    shown = analyse(hundred().scoring("kv", 50, model="<b>").results(notes=("<img>",)))._repr_html_()
    assert shown.index("it scores 50.0 micro F1") < shown.index("<td>50.0</td>")
    assert "<b>" not in shown
    assert "<img>" not in shown
