"""What the benchmarks share: peers' environments, timed processes, and a made-up corpus."""

import json
import os
import platform
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import click
import psutil

PEERS = Path(__file__).resolve().parents[1] / ".cache" / "peers"
CLIENT = Path(sys.executable).with_name("client")


def peer(name: str, *packages: str) -> Path:
    """The programs' folder of an environment that is made on first use."""
    folder = PEERS / name
    if not (folder / "installed").exists():
        click.echo(f"Installing {name} into {folder}", err=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True)
        (folder / "installed").touch()
    return folder / "bin"


def hardware() -> str:
    memory = psutil.virtual_memory().total / 2**30
    return f"{platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}"


def peak_gigabytes(pid: int) -> tuple[int, float]:
    """Waits for the process. Its status, and its peak resident memory."""
    _, status, usage = os.wait4(pid, 0)
    return status, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU, {self.gigabytes:.2f} GB"


def timed(*command: object, **options) -> Timing:
    """Of the whole process."""
    with tempfile.TemporaryFile("w+") as log:
        start, before = time.perf_counter(), _cpu_of_ended_children()
        process = subprocess.Popen(list(map(str, command)), **{"stdout": log, "stderr": log} | options)
        process.returncode, peak = peak_gigabytes(process.pid)
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise click.ClickException(f"{command[0]} failed:\n{log.read()[-3000:]}")
    return Timing(seconds, _cpu_of_ended_children() - before, peak)


def _cpu_of_ended_children() -> float:
    times = os.times()
    return times.children_user + times.children_system


def write_corpus(folder: Path, seed: int = 0, **sizes: int) -> Path:
    """Sentences of 25 words on average, as in WikiNER, from 100,000 words that follow Zipf's law."""
    seeded, ranks = random.Random(seed), range(1, 100_001)
    weights = list(accumulate(1 / rank for rank in ranks))
    folder.mkdir(parents=True)
    for split, size in sizes.items():
        with (folder / f"{split}.jsonl").open("w") as file:
            for _ in range(size):
                words = [
                    f"w{rank}" for rank in seeded.choices(ranks, cum_weights=weights, k=seeded.randint(8, 42))
                ]
                ends = list(accumulate(len(word) + 1 for word in words))
                spans = [
                    {
                        "start": ends[at - 1],
                        "end": ends[at + 1] - 1,
                        "label": seeded.choice(["PER", "LOC", "ORG", "MISC"]),
                    }
                    for at in range(1, len(words) - 1, 11)
                ]
                print(json.dumps({"text": " ".join(words), "spans": spans}), file=file)
    return folder
