import json
import sys
from urllib.request import ProxyHandler, Request, build_opener

import pytest

# Stands in for SGLang where a test needs a fault or speed. Like SGLang it logs its arguments and has workers.
SCRIPTED_SGLANG = """
import argparse, json, os, signal, subprocess, sys, time
from http.server import BaseHTTPRequestHandler, HTTPServer

def main():
    parser = argparse.ArgumentParser()
    for name in ("--host", "--port", "--api-key", "--die", "--wait-for", "--pids"):
        parser.add_argument(name)
    parser.add_argument("--deaf", action="store_true")
    arguments, rest = parser.parse_known_args()
    print(arguments, flush=True)
    if "--misspelt" in rest:
        parser.error("unrecognized arguments: --misspelt")
    if arguments.deaf:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    workers = [subprocess.Popen(["sleep", "100"], start_new_session=apart) for apart in (False, True)]
    if arguments.pids:
        with open(arguments.pids, "w") as file:
            file.write(str(workers[0].pid))
    while arguments.wait_for and not os.path.exists(arguments.wait_for):
        time.sleep(0.02)
    if arguments.die:
        workers[1].kill()
        sys.exit(arguments.die)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"arguments": sys.argv, "key": arguments.api_key}).encode())

    HTTPServer((arguments.host, int(arguments.port)), Handler).serve_forever()
"""


@pytest.fixture(autouse=True)
def slotbench_home(tmp_path, monkeypatch):
    monkeypatch.setenv("SLOTBENCH_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("SLOTBENCH_API_KEY", raising=False)
    monkeypatch.delenv("SLOTBENCH_SGLANG_ENV", raising=False)
    return tmp_path / "home"


@pytest.fixture
def model_folder(tmp_path):
    """Passes for a model until an engine loads it."""
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "llama"}')
    (folder / "model.safetensors").write_bytes(b"weights")
    return str(folder)


@pytest.fixture
def scripted_sglang():
    """The files of the stand-in package."""
    return {"sglang/__init__.py": "", "sglang/cli/__init__.py": "", "sglang/cli/main.py": SCRIPTED_SGLANG}


@pytest.fixture
def sglang_env(tmp_path, scripted_sglang):
    folder = tmp_path / "sglang environment"
    call_main = "from sglang.cli.main import main; main()"
    files = {
        **{f"lib/{name}": text for name, text in scripted_sglang.items()},
        "lib/torch/__init__.py": "",
        "lib/torch/version.py": "cuda = None",
        "bin/python": f'#!/bin/sh\nPYTHONPATH="{folder}/lib" exec "{sys.executable}" -S "$@"',
        "bin/sglang": f'#!/bin/sh\nexec "{folder}/bin/python" -c "{call_main}" "$@"',
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture
def get_json():
    def get(url, key=None):
        request = Request(url, headers={"Authorization": f"Bearer {key}"} if key else {})
        with build_opener(ProxyHandler({})).open(request, timeout=30) as reply:
            return json.load(reply)

    return get
