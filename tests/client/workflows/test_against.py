from pathlib import Path

import pytest

from slotbench.client import Model, Study, evaluate

KV = ("--formats", "kv", "--baselines", "none")


@pytest.fixture
def new_model(scripted):
    def serve(version, *, lacking=None):
        scripted.info = {"weight_version": version}
        scripted.script = lambda body: scripted.format_of(body).render(
            [each for each in scripted.gold[scripted.text_of(body)] if each.label not in (lacking or ())]
        )

    return serve


def test_a_worse_model_fails_the_build_and_says_what_broke(client, scripted, new_model):
    def check(*words, **options):
        return client("evaluate", "--url", scripted.url, *KV, *words, **options)

    check("--out", "old")
    new_model("two", lacking=["date", "place"])
    printed = check("--out", "new", "--against", "old", "--fail-if-worse", exit_code=3).stdout
    assert all(words in printed for words in ("Labels that broke", "Sentences that broke", "Worse: "))
    [result] = check("--out", "new", "--against", "old", "--json").json["regression"]["checks"]
    assert (result["outcome"], {row["label"] for row in result["labels"]}) == ("worse", {"date", "place"})
    few = check("--out", "new", "--against", "old", "--fail-if-worse", "--limit", 4)
    assert "Too few sentences to tell" in few.stdout
    scripted.received.clear()
    assert "shares no sentence" in check("--against", "old", "--split", "dev", exit_code=2).stderr
    assert "need --against" in check("--fail-if-worse", exit_code=2).stderr
    assert not scripted.received


def test_in_one_folder_a_failed_model_fails_again_until_it_is_accepted(scripted, new_model):
    def run(**settings):
        model = Model(url=scripted.url)
        return evaluate(Study(models=model, formats="kv", baselines=(), out=Path("run"), **settings))

    assert run().regression is None
    new_model("two", lacking=["date", "place"])
    assert run(against="run").regression.failed
    again = run(against="run")
    assert again.regression.failed
    assert "Sentences that broke" in again._repr_html_()
    assert not run(against="run", tolerance=90).regression.failed
    assert not run(against="run").regression.failed


def test_select_holds_its_winner_against_the_earlier_winner(evaluate, scripted):
    def select(formats, *words, **options):
        words = ("--formats", formats, "--baselines", "none", "--limit", 40, *words)
        return evaluate(*words, command="select", **options).json

    scripted.script = lambda body: "None" if scripted.format_of(body).name == "kv" else None
    select("kv,xml")
    for _ in range(2):
        [check] = select("kv", "--against", "run", "--fail-if-worse", exit_code=3)["regression"]["checks"]
        assert ("kv" in check["name"], "xml" in check["against"]) == (True, True)
