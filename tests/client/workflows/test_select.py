import json
from pathlib import Path

import pytest

from slotbench.client import report
from slotbench.grammars import Mention


@pytest.fixture
def gates(scripted):
    """A corpus large enough to have a dev slice. Its texts say which split they are in."""
    Path("gates").mkdir()
    for split, size in (("train", 50), ("dev", 1000), ("test", 30)):
        with Path("gates", f"{split}.jsonl").open("w") as file:
            for row in range(size):
                text = f"{row} in {split}"
                spans = [{"start": 0, "end": len(str(row)), "label": "gate"}]
                print(json.dumps({"text": text, "spans": spans}), file=file)
                scripted.gold[text] = [Mention("gate", str(row))]

    def xml_is_best(body):
        missed = scripted.format_of(body).name != "xml" and int(scripted.text_of(body).split()[0]) % 3 == 0
        return scripted.format_of(body).empty if missed else None

    scripted.script = xml_is_best
    return "--data", "gates", "--shots", 2


def splits_asked(scripted):
    return [scripted.text_of(body).split()[-1] for body in scripted.asked]


def test_the_winner_comes_from_a_fifth_of_dev_and_test_is_never_read(evaluate, scripted, gates):
    [choice] = evaluate(*gates, command="select").json["selected"]
    assert (choice["format"], choice["decoding"], choice["tie"]) == ("xml", "free", False)
    assert splits_asked(scripted) == ["dev"] * 600
    assert report("run").selections[0].winner.name == "xml free"


def test_confirm_scores_the_winner_alone_on_test(evaluate, scripted, gates):
    cells = evaluate(*gates, "--confirm", "--dev-fraction", 0.1, command="select").json["cells"]
    assert [cell["format"] for cell in cells if cell["split"] == "test"] == ["xml"]
    assert splits_asked(scripted) == ["dev"] * 300 + ["test"] * 30


def test_a_race_finds_a_clear_winner_with_fewer_requests_and_resumes(evaluate, scripted, gates):
    first = evaluate(*gates, "--strategy", "race", command="select").json["selected"]
    assert first[0]["format"] == "xml"
    assert (sent := len(scripted.asked)) < 600
    assert evaluate(*gates, "--strategy", "race", command="select").json["selected"] == first
    assert len(scripted.asked) == sent


def test_a_small_corpus_is_used_whole_and_a_tie_is_called_one(evaluate, scripted, demo):
    result = evaluate("--formats", "kv,xml", command="select")
    assert result.json["selected"][0]["tie"]
    assert set(map(scripted.text_of, scripted.asked)) == {
        each.text for split in ("train", "dev") for each in demo.splits[split]
    }
    for body in scripted.asked:
        assert scripted.text_of(body) not in [turn["content"] for turn in body["messages"][:-1]]


def test_no_choice_is_made_while_replies_are_missing(evaluate, scripted, gates):
    scripted.script = lambda body: scripted.error(500, "broken") if len(scripted.asked) == 1 else None
    assert "selected" not in evaluate(*gates, "--retries", 0, command="select", exit_code=1).json
    assert not report("run").selections
