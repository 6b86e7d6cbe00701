"""The command lines for A100s, put to the real SGLang's argument parser."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from slotbench.server import ServerSettings
from slotbench.server.commands import sglang_command

ENVIRONMENT = Path(__file__).parents[2] / ".cache/sglang"
MODEL = "meta-llama/Llama-3.1-8B-Instruct"
PARSE = """
import argparse, json, sys
from sglang.srt.server_args import ServerArgs

parser = argparse.ArgumentParser(allow_abbrev=False)
ServerArgs.add_cli_args(parser)

def parse(arguments, names):
    try:
        parsed = ServerArgs.from_cli_args(parser.parse_args(arguments))
    except SystemExit:
        return "refused"
    return {name: getattr(parsed, name) for name in names}

print(json.dumps([parse(*case) for case in json.load(sys.stdin)]))
"""


@pytest.mark.skipif(not (ENVIRONMENT / "installed.lock").exists(), reason="needs .ci/sglang/install")
def test_sglang_reads_our_command_lines_as_we_mean_them():
    always = {
        "model_path": MODEL,
        "host": "127.0.0.1",
        "weight_version": "c0ffee",
        "schedule_policy": "lpm",
        "sampling_defaults": "openai",
        "log_level_http": "warning",
        "enable_cache_report": True,
        "enable_metrics": True,
    }
    fields = [
        {"port": 30000, "dp_size": 8, "grammar_backend": "xgrammar", "context_length": 8192},
        {"port": 30001, "tp_size": 4, "dp_size": 2, "grammar_backend": "llguidance", "dtype": "bfloat16"},
        {"port": 30002, "tp_size": 8, "grammar_backend": "outlines", "revision": "v2"},
    ]
    cases = [(ServerSettings(**given), always | given) for given in fields]
    overriding = ("--schedule-policy", "fcfs", "--mem-fraction-static", "0.8")
    cases.append((ServerSettings(flags=overriding), {"schedule_policy": "fcfs", "mem_fraction_static": 0.8}))
    cases.append((ServerSettings(flags=("--shedule-policy", "lpm")), "refused"))

    commands = [[sglang_command(MODEL, settings, weights="c0ffee")[2:], meant] for settings, meant in cases]
    output = subprocess.check_output(
        [ENVIRONMENT / "bin/python", "-c", PARSE],
        input=json.dumps(commands),
        text=True,
        env={
            **os.environ,
            "SGLANG_USE_CPU_ENGINE": "1",
            "HF_HUB_OFFLINE": "1",
            "PYTHONDONTWRITEBYTECODE": "",
        },
    )
    assert json.loads(output.splitlines()[-1]) == [meant for _, meant in cases]
