import json
import os
import shutil
import subprocess
import sys
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from slotbench.server import ServeError, ServerSettings, checks, preflight
from slotbench.server.gpus import Gpus

COMMIT = "c0ffee" + "0" * 34


class Hub(BaseHTTPRequestHandler):
    """Answers with the status and error code that huggingface_hub's hf_raise_for_status tells apart."""

    def do_HEAD(self):
        status, code = {
            "open": (200, ""),
            "gated": (401, "GatedRepo"),
            "absent": (401, "RepoNotFound"),
            "unbranched": (404, "RevisionNotFound"),
            "gguf": (404, "EntryNotFound"),
        }[self.path.split("/")[2]]
        self.send_response(status)
        for header in {
            "X-Error-Code": code,
            "X-Repo-Commit": COMMIT,
            "ETag": '"1"',
            "Content-Length": 2,
        }.items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


@pytest.fixture
def preflight_on_hub(tmp_path):
    """Each model's error, or its weight version. huggingface_hub reads its settings at import."""
    script = """
import json, sys
from slotbench.server import ServeError, ServerSettings, preflight
from slotbench.server.weights import weight_version
found = {}
for name in sys.argv[1:]:
    try:
        preflight(f"org/{name}", ServerSettings(engine="local"))
        found[name] = weight_version(f"org/{name}")
    except ServeError as error:
        found[name] = str(error)
print(json.dumps(found))
"""

    def run(*names, offline="0"):
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")} | {
            "HF_HOME": str(tmp_path / "hf"),
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_OFFLINE": offline,
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        return json.loads(subprocess.check_output([sys.executable, "-c", script, *names], env=variables))

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        Thread(target=hub.serve_forever, args=(0.02,)).start()
        yield run
        hub.shutdown()


def cache(tmp_path, name, *files):
    folder = tmp_path / f"hf/hub/models--org--{name}"
    (folder / "snapshots" / COMMIT).mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text(COMMIT)
    for file in files:
        (folder / "snapshots" / COMMIT / file).write_text("{}")


def test_what_the_hub_refuses_is_named(preflight_on_hub):
    found = preflight_on_hub("open", "gated", "absent", "unbranched", "gguf")
    assert found["open"] == COMMIT
    assert "is gated" in found["gated"]
    assert "neither a folder nor a model on the hub" in found["absent"]
    assert "has no revision" in found["unbranched"]
    assert "no config.json" in found["gguf"]


def test_a_cached_config_does_not_pass_for_access(preflight_on_hub, tmp_path):
    cache(tmp_path, "gated", "config.json")
    assert "is gated" in preflight_on_hub("gated")["gated"]


def test_offline_only_cached_weights_pass(preflight_on_hub, tmp_path):
    cache(tmp_path, "gated", "config.json", "model.safetensors")
    cache(tmp_path, "open", "config.json")
    found = preflight_on_hub("gated", "open", "absent", offline="1")
    assert found["gated"] == COMMIT
    assert "not cached" in found["open"]
    assert "not cached" in found["absent"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "neither a folder"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), "Cannot read"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no weights"),
    ],
)
def test_a_folder_that_holds_no_model(model_folder, damage, message):
    damage(Path(model_folder))
    with pytest.raises(ServeError, match=message):
        preflight(model_folder)


def test_the_local_extra_is_named(model_folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ServeError, match=r"needs torch.*`local` extra"):
        preflight(model_folder, ServerSettings(engine="local"))


@pytest.mark.parametrize(
    ("gpus", "settings", "message"),
    [
        (None, {"engine": "sglang"}, "needs an NVIDIA driver"),
        (None, {"dp_size": 2}, "no NVIDIA GPU is visible"),
        (Gpus(8, 12), {}, "needs CUDA 13.*stops at CUDA 12"),
        (Gpus(0, 13), {"engine": "sglang"}, "Too few GPUs"),
        (Gpus(4, 13), {"tp_size": 2, "dp_size": 4}, "take 8, and the driver shows 4"),
        (Gpus(1, 13), {"sglang_env": "no/such/environment"}, "not a Python environment with SGLang"),
    ],
)
def test_a_machine_that_cannot_run_sglang(model_folder, monkeypatch, gpus, settings, message):
    monkeypatch.setattr(checks, "find_gpus", lambda: gpus)
    with pytest.raises(ServeError, match=message):
        preflight(model_folder, ServerSettings(**settings))


def test_the_driver_is_held_to_the_cuda_of_the_users_environment(model_folder, sglang_env, monkeypatch):
    monkeypatch.setattr(checks, "find_gpus", lambda: Gpus(1, 12))
    (sglang_env / "lib/torch/version.py").write_text("cuda = '12.9'")
    preflight(model_folder, ServerSettings(sglang_env=sglang_env))
    (sglang_env / "lib/torch/version.py").write_text("cuda = '13.0'")
    with pytest.raises(ServeError, match="needs CUDA 13"):
        preflight(model_folder, ServerSettings(sglang_env=sglang_env))


def test_auto_takes_sglang_for_a_decoder_on_a_gpu(model_folder, monkeypatch):
    def engine_with(gpus):
        monkeypatch.setattr(checks, "find_gpus", lambda: gpus)
        return checks.check(model_folder, ServerSettings())

    assert list(map(engine_with, [None, Gpus(0, 13), Gpus(1, 13)])) == ["local", "local", "sglang"]
    Path(model_folder, "config.json").write_text('{"is_encoder_decoder": true}')
    assert engine_with(Gpus(1, 13)) == "local"
    with pytest.raises(ServeError, match="encoder-decoder"):
        preflight(model_folder, ServerSettings(engine="sglang"))


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
def test_gpus_are_read_from_the_drivers_library(tmp_path):
    source = """
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12080; return 0; }
int cuDeviceGetCount(int *count) { *count = 3; return 0; }
"""
    compile_it = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(compile_it, input=source, text=True, check=True)
    script = "from slotbench.server.gpus import find_gpus; print(find_gpus())"
    variables = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
        == f"{Gpus(3, 12)}\n"
    )


def test_settings_come_from_toml():
    settings = ServerSettings(**tomllib.loads('tp_size = 2\nflags = ["--mem-fraction-static", 0.8]'))
    assert {settings} == {ServerSettings(tp_size=2, flags=("--mem-fraction-static", "0.8"))}


@pytest.mark.parametrize(
    "line",
    [
        'engine = "vllm"',
        'port = "80"',
        "port = 65536",
        "tp_size = 0",
        "dp_size = true",
        "revision = 123456",
        'grammar_backend = "xgramar"',
        'flags = "--threads 4"',
        'host = ""',
    ],
)
def test_a_bad_setting_is_named(line):
    with pytest.raises(ServeError, match=f"^{line.split()[0]} must be"):
        ServerSettings(**tomllib.loads(line))
