"""The base install at work. .ci/oldest runs this on the oldest releases of its libraries that we allow."""

import json
import pkgutil
from importlib import import_module
from pathlib import Path

import pytest

import slotbench.analysis
import slotbench.client
import slotbench.grammars


@pytest.mark.parametrize("package", [slotbench.analysis, slotbench.client, slotbench.grammars])
def test_every_module_imports(package):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        try:
            import_module(module.name)
        except slotbench.client.InputError as error:
            assert "pip install" in str(error)  # of an extra


def test_from_a_study_file_to_labelled_text(client, scripted, demo):
    Path("study.toml").write_text(
        'data = "demo"\nformats = ["json", "kv"]\ndecoding = ["free", "grounded"]\npresets = "best"\n'
        f'limit = 8\nout = "run"\n[[models]]\nurl = "{scripted.url}"\n'
    )
    # JSON as models break it, which takes lenient reading.
    scripted.script = lambda body: scripted.right_answer(body).replace('"', "'").removesuffix("]")
    cells = client("evaluate", "--config", "study.toml", "--json").json["cells"]
    assert len(cells) == 5
    # The preset's guide settles most spans, and has few sentences to learn from.
    least = {"free": 50, "grounded": 50, "guided": 10}
    assert [cell["signature"] for cell in cells if cell["micro_f1"] < least[cell["decoding"]]] == []

    assert "micro" in client("report", "run", "--all-tables", "--export", "tables").stdout.lower()
    assert {".csv", ".md", ".parquet", ".tex"} <= {path.suffix for path in Path("tables").iterdir()}
    assert "kv grounded" in Path("run/report.html").read_text("utf-8")
    assert client("select", "--config", "study.toml", "--out", "chosen", "--json").json["selected"]

    sentence = next(each for each in demo.splits["test"] if each.spans)
    flags = ("--run", "run", "--format", "kv", "--decoding", "free")
    labelled = json.loads(client("extract", *flags, stdin=sentence.text).stdout)
    assert {span["label"] for span in labelled["spans"]} == {span.label for span in sentence.spans}
