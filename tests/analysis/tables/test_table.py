"""How tables are rendered in a terminal and in files."""

import csv

import polars as pl
import pytest
from rich.console import Console

from slotbench.analysis import Table, analyse
from slotbench.analysis.tables.table import latex, markdown, write_csv


@pytest.fixture(scope="module")
def report(study):
    built = study().corpus([("to Oslo", [("=1+1", "Oslo")])] * 10, data="50%_off")
    about = {"model": "=1+1", "data": "50%_off", "labels": ["=1+1"]}
    return analyse(
        built.cell("kv", [[("=1+1", "Oslo")]] * 10, **about).cell("kv grammar", [[]] * 10, **about).results()
    )


@pytest.fixture(scope="module")
def folder(report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "new"
    assert sorted(report.export(folder)) == sorted(folder.iterdir())
    return folder


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_every_table_is_written_in_every_format(report, folder):
    expected = {f"{name}.{suffix}" for name in report.tables for suffix in ("md", "tex", "csv", "parquet")}
    assert expected <= {path.name for path in folder.iterdir()}


def test_parquet_holds_the_values_unchanged(report, folder):
    assert pl.read_parquet(folder / "all_cells.parquet").equals(report.cells)
    assert pl.read_parquet(folder / "all_labels.parquet")["label"].to_list() == ["=1+1"] * 2


def test_csv_keeps_a_formula_as_text_and_a_negative_number_as_a_number(folder):
    assert read_csv(folder / "all_labels.csv")[0]["label"] == "'=1+1"
    (pair,) = read_csv(folder / "all_comparisons.csv")
    assert (pair["model"], float(pair["delta"]), float(pair["ci_high"])) == ("'=1+1", -100, -100)
    assert read_csv(folder / "all_cells.csv")[1]["errors_missed"] == "10"
    texts = [text for path in folder.glob("*.csv") for row in read_csv(path) for text in row.values()]
    assert not [text for text in texts if text.startswith("=")]


@pytest.mark.parametrize("text", ["+1", "-1+1", "@SUM(A1)", " =1", "\t1", '=1,"a"\nb'])
def test_csv_defuses_every_start_of_a_formula(tmp_path, text):
    write_csv(pl.DataFrame({"label": [text, "a=b"]}), tmp_path / "a.csv")
    assert read_csv(tmp_path / "a.csv") == [{"label": f"'{text}"}, {"label": "a=b"}]


def test_latex_escapes_names_in_rows_headings_and_captions(folder):
    text = (folder / "scores.tex").read_text()
    assert r"50\%\_off" in text
    assert r"valid\%" in text
    for path in folder.glob("*.tex"):
        assert not {"%", "_"} & set(path.read_text().replace(r"\%", "").replace(r"\_", ""))


@pytest.mark.parametrize(
    ("render", "text", "line"),
    [
        (latex, r"\input{a}", r"\textbackslash{}input\{a\} & 1.50 \\"),
        (latex, "AT&T #1\n$2", r"AT\&T \#1 \$2 & 1.50 \\"),
        (latex, "[1em]", r"{}[1em] & 1.50 \\"),
        (markdown, "a|b\n<script>", r"| a\|b \<script\> | 1.50 |"),
        (markdown, "![a_b](c)", r"| ![a\_b]\(c) | 1.50 |"),
    ],
)
def test_text_is_not_read_as_markup(render, text, line):
    assert line in render(Table("Title", pl.DataFrame({"label": [text], "F1": [1.5]}))).splitlines()


def test_each_score_carries_its_signature(folder):
    assert read_csv(folder / "all_cells.csv")[0]["signature"] == (
        "model:=1+1|format:kv|match:pairs-caseless|invalid:wrong|bootstrap:3000,95%,seed=0"
    )


def test_an_export_replaces_an_earlier_one(report, folder):
    assert any(path.read_text().startswith(r"\begin{table*}") for path in folder.glob("*.tex"))
    assert sorted(report.export(folder)) == sorted(folder.iterdir())


def test_an_unknown_format_is_refused_before_anything_is_written(report, tmp_path):
    with pytest.raises(ValueError, match="cannot export as 'docx'"):
        report.export(tmp_path / "out", ["csv", "docx"])
    assert not (tmp_path / "out").exists()


def on_screen(table, width):
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        console.print(table)
    return capture.get()


@pytest.fixture(scope="module")
def wide_report(study):
    built = study()
    for split in ("dev", "test"):
        built.random_corpus(1000, split=split).system("floor", 0.7, model=None, split=split)
        for model in ("HuggingFaceTB/SmolLM2-135M-Instruct", "meta-llama/Llama-3.1-8B-Instruct"):
            for name in ("json", "kv", "json grammar"):
                built.system(name, 0.5, model=model, split=split)
    guided = {"examples": "covering-10", "replies": {number: {"settled": 1} for number in range(50)}}
    return analyse(
        built.system("value-first guided covering", 1, model=model, answered=range(90), **guided).results()
    )


@pytest.mark.parametrize("width", [60, 80, 100])
def test_no_figure_or_heading_is_cut_in_a_terminal(wide_report, width):
    for table in wide_report.tables.values():
        screen = on_screen(table, width)
        assert max(map(len, screen.splitlines())) <= width
        figures = table.figure_columns()
        whole = [text for row in table.rows() for text, figure in zip(row, figures, strict=True) if figure]
        whole += [word for name in table.frame.columns if name not in table.sections for word in name.split()]
        assert [text for text in whole if text not in screen] == [], table.title


@pytest.mark.parametrize("name", ["scores", "comparisons"])
def test_the_main_tables_fit_80_columns_side_by_side(wide_report, name):
    table = wide_report.tables[name]
    screen = on_screen(table, 80)
    assert sum(line.startswith("─") for line in screen.splitlines()) == table.frame["run"].n_unique()


@pytest.mark.parametrize(
    ("width", "lines"),
    [
        (40, ["encoder:sentence-transformers/", "all-mpnet-base-v2"]),
        (26, ["encoder:sentence-", "transformers/", "all-mpnet-base-v2"]),
    ],
)
def test_a_long_name_wraps_at_its_separators(width, lines):
    frame = pl.DataFrame({"recipe": ["encoder:sentence-transformers/all-mpnet-base-v2"], "F1": [91.25]})
    rows = on_screen(Table("Scores", frame), width).splitlines()[3:]
    assert [row.split()[0] for row in rows] == lines


def test_a_terminal_obeys_nothing_in_a_label():
    screen = on_screen(Table("Labels", pl.DataFrame({"label": ["[bold]x[/bold]", "\x1b[2Jy"]})), 80)
    assert "[bold]x[/bold]" in screen
    assert "\x1b" not in screen
