"""What each release sent, scored and offered still holds. stored/ has the record of it: see its README."""

import hashlib
import json
import re
import runpy
import shutil
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from slotbench.client.llm.dialects import DIALECTS
from slotbench.client.runs.reuse import CHECKS_SENT
from slotbench.grammars import Grammar

STORED = Path(__file__).with_name("stored")
ROOT = STORED.parents[2]


def stored(name):
    return json.loads((STORED / name).read_text())


def flawed(scripted):
    """Answers that depend on the request alone, and are wrong in several ways."""

    def script(body):
        right = scripted.right_answer(body)
        ways = [right, right, right.upper(), f"Sure!\n{right}", scripted.completion(right[:-4], "length")]
        return ways[zlib.crc32(json.dumps(body).encode()) % 5]

    return script


def digests(bodies):
    return sorted(hashlib.sha256(body).hexdigest()[:8] for body in bodies)


def scores(report):
    keys = ("recipe", "sentences", "micro_f1", "macro_f1", "valid_rate", "truncated")
    cells = report["cells"] + [cell | {"valid_rate": None} for cell in report["floors"]]
    return {cell["id"]: [cell[key] for key in keys] for cell in cells}


def without_cell_ids(scores):
    """New cells have other ids than 0.2 gave them, as have the recipes of baselines: see CHANGELOG.md."""
    is_baseline = {id: valid_rate is None for id, (*_, valid_rate, _) in scores.items()}
    return Counter(tuple(each[1:] if is_baseline[id] else each) for id, each in scores.items())


def without_recipe_ids(scores):
    return {id: each[1:] for id, each in scores.items()}


def key_paths(value, path=""):
    if isinstance(value, list):
        return {each for item in value for each in key_paths(item, path)}
    if isinstance(value, dict):
        return {
            each
            for key, item in value.items()
            for each in {f"{path}.{key}", *key_paths(item, f"{path}.{key}")}
        }
    return set()


@pytest.fixture
def grammars_as_released(monkeypatch, released_grammars):
    """Puts back what CHANGELOG.md lists as changed in requests: the grammars, and sampling.

    tests/grammars/test_same_language.py shows that their shapes make no difference to the replies allowed.
    """
    then, system = released_grammars, "slotbench.client.systems.prompt.system"
    monkeypatch.setattr(
        f"{system}.grounded_grammar",
        lambda *given, nesting, **_: then.grounded_grammar(*given, nesting=nesting),
    )
    monkeypatch.setattr(f"{system}.GROUNDED_IDENTITY", {})
    monkeypatch.setattr(
        f"{system}.guided_rules", lambda *given: SimpleNamespace(gbnf=lambda: then.guided_grammar(*given[:3]))
    )
    monkeypatch.setattr(
        f"{system}.syntax_grammar",
        lambda *given: Grammar(then.syntax_regex(*given[:2]), then.syntax_gbnf(*given[:2])),
    )
    for name in ("sglang", "vllm"):
        changes = {"corpus_notations": ("regex",), "untruncated": {}, "hides_prompt_work": False}
        monkeypatch.setitem(DIALECTS, name, replace(DIALECTS[name], **changes))


@pytest.mark.usefixtures("grammars_as_released")
@pytest.mark.parametrize(
    "then", stored("requests-1.json") + stored("requests-2.json"), ids=lambda then: " ".join(then["flags"])
)
def test_a_recipe_sends_the_same_bytes_and_scores_the_same(evaluate, scripted, then):
    scripted.owner, scripted.script = then["owner"], flawed(scripted)
    report = evaluate(*then["flags"], "--baselines", "copy").json
    # The probes that look for a dropped turn are newer.
    bodies = [body for body in scripted.raw if b" word word" not in body]
    if "--temperature" in then["flags"]:  # so are the greedy spot checks of a sampled recipe
        checks = [json.loads(body) for body in bodies if b'"temperature":0.0' in body]
        checks = [body for body in checks if not scripted.is_probe(body)]
        bodies = [body for body in bodies if json.loads(body) not in checks]
        assert len(checks) <= CHECKS_SENT
    assert hashlib.sha256("".join(digests(bodies)).encode()).hexdigest() == then["bodies"]
    assert without_cell_ids(scores(report)) == without_cell_ids(then["scores"])


def digest_of_prompts(scripted):
    sent = zip(scripted.raw, scripted.received, strict=True)
    bodies = [raw for raw, body in sent if not scripted.is_probe(body)]
    return hashlib.sha256("".join(digests(bodies)).encode()).hexdigest()


@pytest.mark.parametrize("then", stored("requests-3.json"), ids=lambda then: " ".join(then["flags"]))
def test_a_recipe_of_format_3_sends_the_same_bytes_and_scores_the_same(evaluate, scripted, then):
    scripted.owner, scripted.script = then["owner"], flawed(scripted)
    report = evaluate(*then["flags"], "--baselines", "copy").json
    assert digest_of_prompts(scripted) == then["bodies"]
    assert without_cell_ids(scores(report)) == without_cell_ids(then["scores"])


@pytest.mark.usefixtures("grammars_as_released")
def test_an_unfinished_run_resumes_in_its_own_cells_and_sends_only_what_it_lacks(evaluate, client, scripted):
    then = stored("unfinished-1.json")
    shutil.copytree(STORED / "unfinished-1", "run")
    Path("mine.jsonl").write_text(then["mine.jsonl"])
    report = client("report", "run", "--json", exit_code=1).json
    assert without_recipe_ids(scores(report)) == without_recipe_ids(then["scores"])
    scripted.script = flawed(scripted)
    # A preset may change, and a recipe's id never does.
    Path("best").write_text('{"format": "value-first", "decoding": "guided", "retrieval": "cover"}')
    # The last command's documents were cut by rules that are gone, so it would begin new cells.
    for flags in then["commands"][:-1]:
        evaluate(*(flag.replace("--preset", "--recipe") for flag in flags), "--baselines", "copy")
    sent = [
        raw for raw, body in zip(scripted.raw, scripted.received, strict=True) if not scripted.is_probe(body)
    ]
    assert Counter(digests(sent)) < Counter(then["missing"])
    report = client("report", "run", "--json", exit_code=1).json
    cut_by_rules = {cell["id"] for cell in report["cells"] + report["floors"] if cell["data"] == "mine"}
    expected = then["finished_scores"] | {id: then["scores"][id] for id in cut_by_rules}
    assert without_recipe_ids(scores(report)) == without_recipe_ids(expected)
    assert all("|slotbench:0.1.0|" in cell["signature"] for cell in report["cells"])


def reference_entries(page):
    """Each name with its fields and arguments, and their defaults, from the text of docs/python.md."""
    entries = set()
    for section in re.split(r"(?m)^### ", page)[1:]:
        name, *lines = section.split("\n")
        entries.add(name)
        for line in lines:
            if line.startswith(("One of", "By name")):
                entries.update(f"{name} {each}" for each in re.findall("`(.*?)`", line))
            elif call := re.match(r"(?:- )?`((?:\w+ )?\w+)\((.*)\) ->", line):
                positional, _, _ = call[2].partition("*")
                entries.update(f"{name}.{call[1]}({each})" for each in ["", *re.findall(r"(\w+): ", call[2])])
                entries.update(
                    f"{name}.{call[1]}({at}: {each})"
                    for at, each in enumerate(re.findall(r"(\w+): ", positional))
                )
            elif field := re.match(r"- `(\w+): [^`=]*(= [^`]*)?`", line):
                entries.add(f"{name}.{field[1]} {field[2] or ''}".strip())
    return entries


def flag_entries(page):
    sections = (section.split("\n", 1) for section in re.split(r"(?m)^## ", page)[1:])
    return {
        f"{name} {flag}" for name, text in sections for flag in re.findall(r"(?m)(?:^  |, )(--[\w-]+)", text)
    }


def listed_breaks(changelog):
    """The names in backticks under each "Breaking changes", except those after an item's first sentence."""
    sections = re.findall(r"(?ms)^### Breaking changes\n(.*?)(?=^#|\Z)", changelog)
    items = (item for section in sections for item in re.split(r"(?m)^- ", section))
    return {name for item in items for name in re.findall("`(.*?)`", re.split(r"\.\s", item)[0])}


def unlisted(broken, changelog):
    """A break is listed by its flag, its command and flag, its class or function, or `Class.member`."""

    def names(entry):
        if " --" in entry:
            return {entry, entry.split()[-1]}
        member = re.match(r"[\w.]+", re.sub(r"\.(async|classmethod) ", ".", entry))[0]
        owner = member.partition(".")[0]
        return {entry, member, *[owner] * (owner in broken or member == f"{owner}.{owner}")}

    return {entry for entry in broken if not names(entry) & listed_breaks(changelog)}


@pytest.mark.parametrize(("page", "entries"), [("python", reference_entries), ("commands", flag_entries)])
def test_every_name_argument_and_flag_is_still_offered_unless_the_changelog_lists_it(page, entries):
    now = entries(runpy.run_path(str(ROOT / f"docs/{page}.py"))["reference"]())
    # Left out, these now suit the kind of model. For T5 and BART, all that there was, they are as before.
    by_model = {"Tuning.batch_size = 8", "Tuning.learning_rate = 0.0003"}
    released = set(stored("interface-1.json")[page]) - by_model
    released.update(stored("interface-2.json")[page], stored("interface-3.json")[page])
    assert unlisted(released - now, (ROOT / "CHANGELOG.md").read_text()) == set()


def test_only_a_break_that_is_listed_by_name_is_allowed():
    changelog = (
        "### Breaking changes\n\n- `--old` and `Study.old` are gone. Use `--new`.\n"
        "- `client pick --seed` and `Gone` are gone, as is `Extractor.load`.\n- `Study` is stricter.\n\n"
        "### Added\n\n- `--added`\n"
    )
    listed = {"client data --old", "Study.old = 1", "client pick --seed", "Gone", "Gone.field = 0"}
    listed.add("Extractor.classmethod load(path)")
    others = {"client data --new", "client data --added", "client data --seed", "client data --older"}
    others |= {"Study.shots = 10", "Study.older = 1", "Recipe.old = 1"}
    assert unlisted(listed | others, changelog) == others


@pytest.mark.parametrize(("format", "text"), [(1, "Call Bo"), (2, "Wake me at 6:45"), (3, "Wake me at 6:45")])
def test_every_json_key_is_still_printed(client, scripted, format, text):
    Path("gold.jsonl").write_text(client("data", "demo", "--split", "dev", "--jsonl").stdout)
    for command, keys in stored(f"interface-{format}.json")["json"].items():
        printed = json.loads(client(*command.replace("URL", scripted.url).split(), stdin=text).stdout)
        assert set(keys) - key_paths(printed) == set(), command
