import re
import runpy
import shlex
from pathlib import Path

import pytest

from slotbench.client import load_recipe, load_study
from slotbench.client.cli import main
from slotbench.client.template import DEFAULT_TEMPLATE
from slotbench.server import RunningServer
from slotbench.server.registry import listed

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def test_the_command_reference_is_current():
    written = runpy.run_path(str(ROOT / "docs/commands.py"))["reference"]()
    assert (ROOT / "docs/commands.md").read_text() == written, "run: ./run python docs/commands.py"


def test_every_client_command_that_is_shown_parses():
    lines = [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").split("\n")
    ]
    shown = [
        found[1] for line in lines if (found := re.search(r"\bclient ([^>|&]*)", line.partition(" #")[0]))
    ]
    assert len(shown) > 20
    for command in shown:
        name, *words = shlex.split(command)
        main.commands[name].make_context(name, words)


@pytest.mark.parametrize("name", ["evaluating", "selecting", "extracting"])
def test_the_python_examples_run(scripted, name, capsys):
    with listed(RunningServer(scripted.url, scripted.name, "scripted", ready=True)):
        [example] = blocks(ROOT / f"docs/{name}.md", "python")
        exec(example, {})
    assert scripted.asked
    assert capsys.readouterr().out


def test_the_example_files_load():
    for name, load in (("studies", load_study), ("recipes", load_recipe)):
        Path("example.toml").write_text(blocks(ROOT / f"docs/{name}.md", "toml")[0])
        assert load("example.toml")
    assert DEFAULT_TEMPLATE in (ROOT / "docs/recipes.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
