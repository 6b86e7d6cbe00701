"""Runs the tutorial's commands as they are printed, but in this process, and on a free port."""

import json
import re
import shlex
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

PAGE = Path(__file__).resolve().parents[2] / "docs/tutorial.md"


def test_the_tutorial_goes_round_the_loop(client, client_process):
    for line in "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", PAGE.read_text())).splitlines():
        match shlex.split(line, comments=True):
            case ["client", "serve", *words, "--port", port]:
                service = client_process("serve", *words, "--port", 0, text=True)
            case ["curl", "-d", body, url]:
                url = url.replace(f"http://127.0.0.1:{port}", service.stdout.readline().strip())
                with build_opener(ProxyHandler({})).open(url, body.encode()) as response:
                    [answer] = json.load(response)["results"]
            case ["client", *words, ">", file]:
                Path(file).write_text(client(*words).stdout)
            case ["client", *words]:
                printed = client(*words, exit_code=3 if line.endswith("# exits 3") else 0).stdout
            case _:
                raise AssertionError(line)
    assert len(Path("labelled.jsonl").read_text().splitlines()) == 180
    assert "6:45" in [answer["text"][span["start"] : span["end"]] for span in answer["spans"]]
    assert "Sentences that broke" in printed
    assert all(Path(name).exists() for name in ("runs/mine/report.html", "found.html", "review.config.xml"))
