"""Machines with GPUs, played by stand-ins for the driver's library and the CUDA Toolkit."""

import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest

from slotbench.server import ServeError, ServerSettings, checks, preflight, serve
from slotbench.server.gpus import Gpu, Gpus

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("c++"), reason="needs Linux, c++")
A100, V100 = Gpu("NVIDIA A100", (8, 0), 40 * 2**30), Gpu("Tesla V100", (7, 0), 32 * 2**30)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}")
    path.chmod(0o755)


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """Can run SGLang, until a test changes it."""
    toolkit = tmp_path / "cuda"
    machine = SimpleNamespace(
        gpus=Gpus((A100,), 13), libc=("glibc", "2.34"), python="3.12.3", processor="x86_64", free=10**11
    )
    machine.toolkit, machine.include = toolkit, tmp_path
    machine.nvcc = lambda text: script(toolkit / "bin/nvcc", text)
    machine.nvcc("echo 'Cuda compilation tools, release 13.0, V13.0.88'")
    # Needs no C++20 of this machine's compiler, and leaves linking to the real one.
    script(tmp_path / "c++", f'case "$*" in *-shared*) exec {shutil.which("c++")} "$@" ;; esac')
    (toolkit / "lib64").mkdir()
    (toolkit / "lib64/libcudart.a").write_text("!<arch>\n")
    (tmp_path / "Python.h").touch()
    monkeypatch.setenv("CUDA_HOME", str(toolkit))
    monkeypatch.setenv("CXX", str(tmp_path / "c++"))
    monkeypatch.delenv("LIBRARY_PATH", raising=False)
    monkeypatch.setattr(checks, "find_gpus", lambda: machine.gpus)
    monkeypatch.setattr(platform, "libc_ver", lambda: machine.libc)
    monkeypatch.setattr(platform, "python_version", lambda: machine.python)
    monkeypatch.setattr(platform, "machine", lambda: machine.processor)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=machine.free))
    monkeypatch.setattr(sysconfig, "get_path", lambda _: machine.include)
    return machine


def configure(model_folder, **config):
    Path(model_folder, "config.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("facts", "settings", "message"),
    [
        ({"gpus": None}, {"engine": "sglang"}, "needs an NVIDIA driver"),
        ({"gpus": None}, {"dp_size": 2}, "no NVIDIA GPU is visible"),
        ({"gpus": Gpus((A100,), 12)}, {}, "needs CUDA 13.*supports only CUDA 12"),
        ({"gpus": Gpus((), 13)}, {"engine": "sglang"}, "Too few GPUs"),
        ({"gpus": Gpus((A100,) * 4, 13)}, {"tp_size": 2, "dp_size": 4}, "need 8, but the driver shows 4"),
        ({"gpus": Gpus((A100, V100), 13)}, {"dp_size": 2}, "capability 7.5, but the Tesla V100 has 7.0"),
        ({}, {"sglang_env": "no/such/environment"}, "not a Python environment with SGLang"),
        ({"libc": ("glibc", "2.4")}, {}, "glibc 2.34 or later.*this is glibc 2.4 .*container"),
        ({"libc": ("", "")}, {}, "glibc 2.34 or later.*this is Linux"),
        ({"processor": "ppc64le"}, {}, "on ppc64le"),
        ({"python": "3.14.0"}, {}, "Python 3.11 to 3.13, but this is 3.14"),
        ({"include": "no/such/folder"}, {}, "python3.12-dev"),
        ({"free": 3 * 10**9}, {}, "3 GB free. Set SLOTBENCH_HOME"),
    ],
)
def test_a_machine_that_cannot_run_sglang(model_folder, machine, facts, settings, message):
    vars(machine).update(facts)
    with pytest.raises(ServeError, match=message):
        preflight(model_folder, ServerSettings(**settings))


def test_python_3_13_needs_rust(model_folder, machine, tmp_path, monkeypatch):
    machine.python = "3.13.1"
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(ServeError, match="Install cargo"):
        preflight(model_folder)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    preflight(model_folder)


OLD_COMPILER = 'echo release 13.0; [ "$1" = --version ] || { echo "probe:2: error: no concepts"; exit 1; }'


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda machine: shutil.rmtree(machine.toolkit), "nvcc does not run. Set CUDA_HOME"),
        (lambda machine: machine.nvcc("echo release 12.4"), "nvcc is CUDA 12.4"),
        (lambda machine: machine.nvcc(OLD_COMPILER), r"nvcc says: probe:2: error: no concepts. Put g\+\+ 11"),
        (lambda machine: Path(os.environ["CXX"]).unlink(), r"c\+\+ says: No such file"),
    ],
)
def test_a_toolkit_that_cannot_build_kernels(model_folder, machine, damage, message):
    damage(machine)
    with pytest.raises(ServeError, match=message):
        preflight(model_folder)


def test_an_nvcc_on_the_path_that_is_apart_from_its_libraries(model_folder, machine, tmp_path, monkeypatch):
    script(tmp_path / "local/bin/nvcc", f'exec {machine.toolkit}/bin/nvcc "$@"')
    script(tmp_path / "c++", 'case "$*" in *-shared*) echo "$*" | grep -q cuda/lib64 ;; esac')
    monkeypatch.setenv("PATH", f"{tmp_path}/local/bin", prepend=os.pathsep)
    monkeypatch.delenv("CUDA_PATH", raising=False)
    preflight(model_folder)
    monkeypatch.delenv("CUDA_HOME")
    with pytest.raises(ServeError, match=r"not in \S+/local/lib64. Set CUDA_HOME"):
        preflight(model_folder)


def test_every_problem_is_named_before_anything_is_installed(model_folder, machine, slotbench_home):
    machine.gpus, machine.libc = Gpus((A100,), 12), ("glibc", "2.28")
    machine.nvcc("echo release 11.8")
    with (
        pytest.raises(ServeError, match=r"(?s)supports only CUDA 12.*glibc 2.28.*CUDA 11.8"),
        serve(model_folder),
    ):
        pass
    assert not slotbench_home.exists()


def test_an_installed_sglang_needs_no_room(model_folder, machine, slotbench_home):
    machine.free = 0
    (slotbench_home / "sglang-0.5.23").mkdir(parents=True)
    (slotbench_home / "sglang-0.5.23/installed").touch()
    preflight(model_folder)


def test_the_machine_is_checked_against_the_cuda_of_the_users_environment(model_folder, sglang_env, machine):
    machine.gpus, machine.libc = Gpus((A100,), 12), ("glibc", "2.28")
    machine.nvcc("echo release 12.4")
    (sglang_env / "lib/torch/version.py").write_text("cuda = '12.9'")
    preflight(model_folder, ServerSettings(sglang_env=sglang_env))
    (sglang_env / "lib/torch/version.py").write_text("cuda = '13.0'")
    with pytest.raises(ServeError, match="needs CUDA 13"):
        preflight(model_folder, ServerSettings(sglang_env=sglang_env))


def test_weights_that_cannot_fit(model_folder, machine):
    machine.gpus = Gpus((A100,) * 2, 13)
    index = {"metadata": {"total_size": 61 * 2**30}}
    Path(model_folder, "model.safetensors.index.json").write_text(json.dumps(index))
    with pytest.raises(ServeError, match=r"take 61 GiB.*holds 40 GiB. Raise tp_size"):
        preflight(model_folder, ServerSettings(dp_size=2))
    preflight(model_folder, ServerSettings(tp_size=2))
    preflight(model_folder, ServerSettings(flags=("--quantization", "fp8")))
    configure(model_folder, torch_dtype="float32")
    preflight(model_folder)


@pytest.mark.parametrize(
    ("heads", "groups", "fine", "refused"), [(40, 10, 2, 4), (16, 2, 8, 3), (9, 3, 3, 2)]
)
def test_heads_must_divide_among_the_gpus(model_folder, machine, heads, groups, fine, refused):
    machine.gpus = Gpus((A100,) * 8, 13)
    configure(model_folder, num_attention_heads=heads, num_key_value_heads=groups)
    preflight(model_folder, ServerSettings(tp_size=fine))
    with pytest.raises(ServeError, match=f"tp_size {refused} does not divide.*Choose from 1, .*{fine}"):
        preflight(model_folder, ServerSettings(tp_size=refused))


def test_auto_takes_sglang_for_a_decoder_on_a_gpu(model_folder, machine):
    def engine_with(gpus):
        machine.gpus = gpus
        return checks.check(model_folder, ServerSettings())

    assert list(map(engine_with, [None, Gpus((), 13), Gpus((A100,), 13)])) == ["local", "local", "sglang"]
    configure(model_folder, is_encoder_decoder=True)
    assert engine_with(Gpus((A100,), 13)) == "local"
    with pytest.raises(ServeError, match="encoder-decoder"):
        preflight(model_folder, ServerSettings(engine="sglang"))


def test_gpus_are_read_from_the_drivers_library(tmp_path):
    source = """
#include <string.h>
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12080; return 0; }
int cuDeviceGetCount(int *count) { *count = 2; return 0; }
int cuDeviceGet(int *device, int number) { *device = number; return 0; }
int cuDeviceGetName(char *to, int n, int old) { strcpy(to, old ? "Tesla V100" : "NVIDIA A100"); return 0; }
int cuDeviceGetAttribute(int *value, int which, int old) { *value = which == 75 ? 8 - old : 0; return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int old) { *bytes = (size_t)(old ? 32 : 40) << 30; return 0; }
"""
    compile_it = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(compile_it, input=source, text=True, check=True)
    command = [sys.executable, "-c", "from slotbench.server.gpus import find_gpus; print(find_gpus())"]
    variables = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path)}
    assert subprocess.check_output(command, env=variables, text=True) == f"{Gpus((A100, V100), 12)}\n"
