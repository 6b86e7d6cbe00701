"""Runs the commands of no-labels.md, and of deploying.md, where that page leads.

For speed they run in this process, with two folds, no baselines, and a scripted server as the model.
"""

import json
import re
import shlex
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.fixture
def follow(client, client_process, scripted):
    """Gives all that a page's commands print."""

    def run(page):
        printed = ""
        for line in "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", (DOCS / page).read_text())).splitlines():
            line = line.replace("select --data", "select --folds 2 --baselines none --data")
            match shlex.split(re.sub(r"--model \S+", f"--url {scripted.url}", line), comments=True):
                case ["printf", r"%s\n", *lines, ">", file]:
                    Path(file).write_text("\n".join([*lines, ""]))
                case ["client", "serve", *words, "--port", port]:
                    service = client_process("serve", *words, "--port", 0, text=True)
                case ["curl", "-d", body, url]:
                    url = url.replace(f"http://127.0.0.1:{port}", service.stdout.readline().strip())
                    with build_opener(ProxyHandler({})).open(url, body.encode()) as response:
                        printed += response.read().decode()
                case ["client", *words, ">", file]:
                    Path(file).write_text(client(*words).stdout)
                case ["client", *words]:
                    printed += client(*words, exit_code=3 if line.endswith("# exits 3") else 0).stdout
                case _:
                    raise AssertionError(line)
        return printed

    return run


def test_both_ways_lead_from_plain_text_to_an_extractor(follow):
    printed = follow("no-labels.md")
    assert len(Path("labelled.jsonl").read_text().splitlines()) == 180
    assert re.search(r"labelled test\n(.*\n){2}crf +60 ", printed)
    assert "39 held-out texts" in printed
    spans = json.loads(printed.splitlines()[-1])["spans"]
    assert (12, 18, "place") in [(span["start"], span["end"], span["label"]) for span in spans]


def test_the_export_is_served_and_a_worse_system_fails_the_check(follow):
    printed = follow("deploying.md")
    assert '"spans":[{"start":14,"end":18,"label":"time"' in printed
    assert "Sentences that broke" in printed
