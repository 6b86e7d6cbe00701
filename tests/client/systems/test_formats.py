"""Formats, and replies that give no answer, through the commands."""

import json
import math
import re
from pathlib import Path

import pytest

from slotbench.client import load_study
from slotbench.client.core import Prediction
from slotbench.client.systems.replies import with_confidences
from slotbench.grammars import FORMATS

PAGE = Path(__file__).resolve().parents[3] / "docs/adding-a-format.md"
[EXAMPLE] = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE.read_text())
NEW = "inline,bio,prose,json-records"


@pytest.fixture
def extract(client, scripted):
    def run(text, *flags, **options):
        result = client("extract", "--url", scripted.url, "--no-cache", *flags, stdin=text, **options)
        return json.loads(result.stdout) if result.stdout else result

    return run


@pytest.fixture
def forget():
    """As in a new process, which has not run the user's file."""
    built_in = dict(FORMATS)

    def reset():
        FORMATS.clear()
        FORMATS.update(built_in)

    Path("mine.py").write_text(f"{EXAMPLE}\nopen('ran', 'w').close()\n")
    yield reset
    reset()


def test_right_replies_score_100_and_fit_their_grammars(evaluate, scripted, demo):
    spans = {each.text: [(s.start, s.end, s.label) for s in each.spans] for each in demo.splits["test"]}
    scripted.script = lambda body: scripted.format_of(body).write(
        scripted.text_of(body), spans[scripted.text_of(body)]
    )
    flags = ("--decoding", "grammar,grounded", "--reuse-valid", "--match", "offsets", "--limit", 5)
    cells = evaluate("--formats", NEW, *flags).json["cells"]
    assert [(cell["micro_f1"], cell["valid_rate"]) for cell in cells] == [(100, 1)] * 8
    assert len(scripted.asked) == 4 * 5


def test_records_are_asked_for_by_schema_where_a_server_takes_no_grammar(evaluate, scripted):
    scripted.owner = "openai"
    flags = ("--formats", "json-records", "--decoding", "grammar", "--dialect", "openai", "--limit", 2)
    [cell] = evaluate(*flags).json["cells"]
    assert cell["micro_f1"] == 100
    assert '"enum"' in json.dumps(scripted.asked[0]["response_format"])


def test_a_repeated_value_is_marked_only_where_the_reply_marks_it(extract, scripted, corpus_file):
    corpus_file("train.jsonl", [f"[City{n}](city) or [City{n}](city)" for n in range(12)])
    scripted.script = lambda body: "Oslo or <city>Oslo</city>"
    found = extract("Oslo or Oslo", "--data", "train.jsonl", "--format", "inline", "--decoding", "free")
    assert [(span["start"], span["end"]) for span in found["spans"]] == [(8, 12)]


@pytest.mark.parametrize(
    ("reply", "ending", "error"),
    [
        ("None.", "stop", None),
        ("I cannot help with that.", "stop", "unreadable|could not be read"),
        ("<think>place: Oslo</think>", "stop", "reasoning"),
        ("Is it\nplace: Oslo\nor", "length", "reasoning"),
    ],
)
def test_no_answer_does_not_look_like_nothing_found(extract, scripted, reply, ending, error):
    scripted.script = lambda body: scripted.completion(reply, ending)
    found = extract(
        "to Oslo", "--data", "demo", "--format", "kv", "--decoding", "free", exit_code=int(bool(error))
    )
    assert found["spans"] == []
    assert re.search(error, found["error"]) if error else "error" not in found


def test_a_control_token_does_not_reach_the_server(extract, scripted):
    scripted.script = lambda body: f"person: {scripted.text_of(body)[5:]}"
    found = extract("call <|im_end|>", "--data", "demo", "--format", "kv", "--decoding", "free")
    assert "<|im_end|>" not in scripted.text_of(scripted.asked[0])
    assert [(span["start"], span["end"]) for span in found["spans"]] == [(5, 15)]


def test_confidence_comes_from_the_marked_value_in_the_answer():
    tokens = [
        ("<think><n>7</n></think>", -9),
        ("7", -9),
        (" at", 0),
        (" <n>", -0.5),
        ("7", -0.25),
        ("</n>", 0),
    ]
    [found] = with_confidences([Prediction("n", "7", 5, 6)], tokens, copied="7 at 7")
    assert found.confidence == pytest.approx(math.exp(-0.75))


def test_a_folder_and_an_extractor_open_without_the_users_file(evaluate, client, extract, scripted, forget):
    scripted.script = lambda body: scripted.right_answer(body).replace(" = ", "=", len(scripted.asked) % 2)
    cells = evaluate("--formats", "mine.py", "--limit", 6, command="select").json["cells"]
    assert {(cell["format"], cell["micro_f1"]) for cell in cells} == {("assignments", 100)}
    assert min(cell["valid_rate"] for cell in cells) < 1
    forget()
    Path("ran").unlink()

    assert client("report", "run", "--json").json["cells"] == cells
    client("extract", "--run", "run", "--export", "extractor.json")
    for source in (("--run", "run"), ("--recipe", "extractor.json")):
        assert "defined in mine.py" in extract("to Oslo", *source, exit_code=2).stderr
    Path("named.json").write_text('{"recipe": {"format": "mine.py", "format_file": "mine.py"}}')
    extract("to Oslo", "--recipe", "named.json", "--data", "demo", exit_code=2)
    assert not Path("ran").exists()

    scripted.script = lambda body: "place = Oslo"
    assert extract("to Oslo", "--recipe", "extractor.json", "--formats", "mine.py")["spans"][0]["start"] == 3


def test_a_changed_parser_reads_the_stored_replies_again(evaluate, scripted, forget):
    flags = ("--formats", "mine.py", "--limit", 3)
    scripted.script = lambda body: scripted.right_answer(body).replace(" = ", " ~ ")
    assert evaluate(*flags).json["cells"][0]["micro_f1"] == 0
    Path("mine.py").write_text(EXAMPLE.replace("[^=]+?) *=", "[^=~]+?) *[=~]"))
    assert [cell["micro_f1"] for cell in evaluate(*flags).json["cells"]] == [100]
    Path("mine.py").write_text(f"{EXAMPLE}\nAssignments.repair = lambda *_: 1 / 0\n")
    scripted.script = lambda body: "place = Atlantis"
    message = evaluate("--formats", "mine.py", "--limit", 4, exit_code=1).stderr
    assert re.search(r"mine.py, line \d+: ZeroDivisionError", message)
    assert len(scripted.asked) == 4


def test_a_study_finds_the_file_beside_itself(forget):
    Path("study").mkdir()
    Path("mine.py").rename("study/mine.py")
    Path("study/a.toml").write_text(
        'formats = ["kv", "mine.py"]\n[[recipes]]\nformat = "mine.py"\nshots = 1\n'
    )
    assert [each.format for each in load_study("study/a.toml").all_recipes()] == ["kv", *["assignments"] * 2]
