"""`check`: tests that a model starts, obeys each grammar and gives sound replies, and measures its speed."""

import getpass
import json
import os
import re
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from ...grammars import FORMATS
from ...server import running_servers
from ...server.settings import KEY_VARIABLE
from ..blocking import run_blocking
from ..config.recipe import DECODINGS
from ..config.study import Study
from ..errors import InputError, SlotbenchError
from ..llm.hosting import hosted
from ..llm.model import ClientLimits, Endpoint, Model
from ..progress import counted
from ..runs.run import Run, load_results
from .evaluate import evaluate_async

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_SENTENCES_PER_GRAMMAR = 3
_SENTENCES_SCORED = 20
# The smallest models score several times this. Wrong kernels or a wrong chat template give about 0.
_MIN_F1 = 5
_SECONDS_TIMED = 20
_LOW_THRESHOLD = 0.001  # so that guided decoding asks about most sentences
_LOG_LINES = 20
_SECRET_VARIABLE = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST_SECRET = 6


@dataclass(frozen=True)
class Step:
    name: str
    passed: bool
    detail: str
    """Holds no key, user name, host name or home folder."""


def check(study: Study, max_tokens: int | Literal["auto"]) -> list[tuple[str, list[Step]]]:
    """Each model's name and steps. Only the study's models, limits and `extra_body` are used."""
    limits = {name: getattr(study, name) for name in asdict(ClientLimits()) if name != "batch"}
    demo = Study(data="demo", baselines=[], max_tokens=max_tokens, extra_body=study.extra_body, **limits)

    async def checked(model: Model) -> tuple[str, list[Step]]:
        if not (model.name or model.url or running_servers()):
            model = replace(model, name=SMALL_MODEL)
        # A new folder, so that no stored reply stands in for the server's.
        with tempfile.TemporaryDirectory() as folder:
            steps = [step async for step in _steps(model, demo, Path(folder))]
        hidden = [replace(step, detail=anonymous(step.detail, model)) for step in steps]
        return anonymous(model.name or "The served model", model), hidden

    return [run_blocking(checked(model)) for model in study.all_models()]


async def _steps(model: Model, demo: Study, folder: Path) -> AsyncIterator[Step]:
    log, began, step = folder / "server.log", time.monotonic(), "launch"
    try:
        async with hosted(model, log) as (endpoint, name):
            waited = time.monotonic() - began
            if not model.url:
                variable = KEY_VARIABLE if os.environ.get(KEY_VARIABLE) else model.key_variable
                model = replace(model, url=str(endpoint), name=name, key_variable=variable)
            demo = replace(demo, models=[model], out=folder / "run")

            run = await evaluate_async(replace(demo, limit=_SENTENCES_SCORED))
            yield Step(step, True, _served(run) + f"; started in {waited:.0f} s" * log.exists())
            yield _short_run(run)
            enforced = ["free"]
            for step in filter("free".__ne__, DECODINGS):
                yield (tried := await _grammars(replace(demo, out=folder / step), step))
                enforced += [step] * tried.passed
            step = "throughput"
            yield await _throughput(demo, folder, enforced, run.usage[0].to_dict()["prompts_per_second"])
    except SlotbenchError as error:
        # An engine that fails as it starts has its last output in the error already.
        output = log.read_text("utf-8").splitlines()[-_LOG_LINES:] if log.exists() else []
        yield Step(step, False, "\n".join([str(error), *(line for line in output if line not in str(error))]))


def _served(run: Run) -> str:
    [model] = json.loads((run.folder / "record.json").read_bytes())["models"].values()
    facts = {key: model["identity"].get(key) for key in ("dtype", "quantization", "grammar_backend")}
    facts |= {"context": model["context_length"], "weights": model["identity"].get("weight_version")}
    served = f"{model['identity']['name']} on {model['identity']['engine']} {model['engine_version'] or ''}"
    return ", ".join([served.strip(), *(f"{key} {value}" for key, value in facts.items() if value)])


def _short_run(run: Run) -> Step:
    scores = dict(run.report.cells.select("name", "micro_f1").iter_rows())
    detail = "micro-F1 " + ", ".join(f"{name} {score or 0:.1f}" for name, score in scores.items())
    detail += f" on {_SENTENCES_SCORED} sentences of the demo corpus"
    faults = list(run.problems)
    if not faults and max(score or 0 for score in scores.values()) < _MIN_F1:
        replies = load_results(run.folder).predictions
        faults.append(f"A working model scores more. One reply: {replies['reply'][0][:200]!r}")
        if replies["truncated"].all():
            faults.append("Every reply was cut off. If the model reasons, raise --max-tokens.")
    return Step("short run", not faults, "\n".join([detail, *faults]))


async def _grammars(demo: Study, decoding: str) -> Step:
    formats = [name for name, each in FORMATS.items() if decoding in each.decodings and not each.per_label]
    try:
        run = await evaluate_async(
            replace(demo, formats=formats, decoding=decoding, shots=2, limit=_SENTENCES_PER_GRAMMAR)
        )
    except SlotbenchError as error:
        return Step(decoding, False, str(error))
    results, faults = load_results(run.folder), list(run.problems)
    names = dict(results.cells.filter(baseline=False).select("id", "format").iter_rows())
    # Guided decoding may settle a sentence without a request, which proves nothing of the server.
    replies = results.predictions.iter_rows(named=True)
    asked = [reply for reply in replies if reply["cell"] in names and reply["prompt_tokens"] != 0]
    complete = [reply for reply in asked if not reply["truncated"]]
    broken = {
        names[reply["cell"]]: reply["reply"] for reply in complete if reply["rejected"] or not reply["valid"]
    }
    faults += [f"{name} got {reply[:200]!r}" for name, reply in broken.items()]
    if not complete:
        faults.append("Every reply was cut off. If the model reasons, raise --max-tokens.")
    detail = (
        f"{counted(len(complete), 'replies')} in {counted(len(names), 'formats')}, "
        f"and {len(asked) - len(complete)} more that reached the token limit"
    )
    return Step(decoding, not faults, "\n".join([detail, *faults]))


async def _throughput(demo: Study, folder: Path, decodings: Sequence[str], rate_so_far: float | None) -> Step:
    """Each decoding's requests a second, beside free decoding's, now that the server has warmed up."""
    requests = (rate_so_far or 0) * _SECONDS_TIMED / len(decodings)
    sentences = max(1, int(requests / len(demo.all_recipes())))
    lines, problems, rates = [], list[str](), {}
    for seed, decoding in enumerate(decodings):
        # The same sentences get other examples each time, so that no decoding finds its prompts cached.
        changes: dict[str, Any] = {"decoding": decoding, "retrieval": "random", "retrieval_seed": seed}
        changes |= {"guide_threshold": _LOW_THRESHOLD} if decoding == "guided" else {}
        recipes = [replace(each, **changes) for each in demo.all_recipes()]
        out = folder / f"throughput-{decoding}"
        run = await evaluate_async(replace(demo, split="train", limit=sentences, recipes=recipes, out=out))
        [usage] = run.usage
        rates[decoding] = usage.to_dict()["prompts_per_second"]
        compared = decoding != "free" and rates[decoding] and rates["free"]
        ratio = f" ({rates[decoding] / rates['free']:.2f} times as fast as free)" if compared else ""
        lines.append(f"{decoding}{ratio}: {str(usage).removeprefix(f'{usage.model}: ').removesuffix('.')}")
        problems += run.problems
    return Step("throughput", not problems, "\n".join([*lines, *problems]))


def anonymous(text: str, model: Model) -> str:
    """Without keys, the user's name and home folder, or the names of this machine and of the server."""
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(value.strip()) >= _SHORTEST_SECRET:
            text = text.replace(value.strip(), "[hidden]")
    words = {socket.gethostname(): "[host]", socket.gethostname().partition(".")[0]: "[host]"}
    with suppress(InputError):  # a URL that is refused is never quoted
        endpoint = Endpoint.at(model.url or "", os.environ.get(model.key_variable), model.headers)
        text = endpoint.redact(text)
        words[endpoint.base.host or ""] = "[server]"
    with suppress(KeyError, OSError):  # in a container, the user may have no name
        words[getpass.getuser()] = "[user]"
    with suppress(RuntimeError):
        words |= {str(home): "~" for home in (Path.home(), Path.home().resolve()) if home.name}
    for word in sorted(filter(None, words), key=len, reverse=True):
        start = r"(?<![^\W_])" if word[0].isalnum() else ""
        text = re.sub(rf"{start}{re.escape(word)}(?![^\W_])", words[word], text, flags=re.IGNORECASE)
    return re.sub(r"(?<=://)[^/\s@]+@", "[hidden]@", text)
