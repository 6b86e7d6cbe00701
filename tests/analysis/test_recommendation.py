"""The one recommendation for each corpus."""

from slotbench.analysis import analyse


def recommended(built):
    (only,) = analyse(built.results()).recommendations
    return only


def on_dev(built):
    built.sentences["trips", "dev"] = [row | {"split": "dev"} for row in built.sentences["trips", "test"]]
    return built


def test_a_baseline_that_beats_every_model_is_recommended(built):
    built.scoring("kv", 70, model="big").scoring("kv", 40, model="small")
    built.scoring("crf", 90, baseline=True, sentences_per_second=4321)
    report = analyse(built.results(), commands={"None/trips/test/crf": "ship it"})
    (printed,) = report.to_dict()["recommendations"]
    assert (printed["data"], printed["cell"], printed["command"]) == (
        "trips",
        "None/trips/test/crf",
        "ship it",
    )
    assert printed["summary"] == (
        "For trips, use crf: it scores 90.0 micro F1 on test (95% interval 84.0 to 95.0). "
        "It is significantly better than every other system (+20.0 over the runner-up, big with kv). "
        "It needs no language model and labels 4,300 sentences per second."
    )
    assert printed["notes"][0].startswith("The recommended system was chosen on test")
    assert not any("wins" in text for text in report.verdicts)


def test_dev_chooses_and_test_only_confirms(built):
    on_dev(built).scoring("kv", 80, split="dev").scoring("xml", 60, split="dev")
    choice = recommended(built.scoring("kv", 50).scoring("xml", 90).scoring("crf", 99))
    assert (choice.cell, choice.f1, choice.test_cell, choice.test_f1) == (
        *("m/trips/dev/kv", 80),
        *("m/trips/test/kv", 50),
    )
    assert choice.notes == [
        "The recommendation compares only the systems that were scored on dev, so it leaves out crf.",
        "The test split does not confirm this choice: crf is significantly better on test, by 49.0 points.",
    ]


def test_the_mean_over_draws_decides(built):
    for name, scores in {"kv": (80, 50, 50), "xml": (70, 70, 70)}.items():
        for draw, right in enumerate(scores):
            built.scoring(f"{name} free {draw}", right, repeat=draw)
    report = analyse(built.results())
    assert (report.recommendations[0].cell, report.recommendations[0].f1) == ("m/trips/test/xml free 0", 70)
    assert "xml free is the best recipe, at a mean 70.0 micro F1 over 3 draws" in report.verdicts[0]
    assert report.tables["comparisons"].frame.select("a", "a - b").rows() == [("xml free", 10)]


def test_the_fastest_system_that_is_not_significantly_worse_is_named(built):
    built.scoring("kv", 70, sentences_per_second=2, prices=[1, 1, 1])
    built.scoring("crf", range(10, 78), sentences_per_second=900).scoring(
        "copy", 20, sentences_per_second=9999
    )
    choice = recommended(built)
    assert (choice.name, choice.fastest) == ("kv", "None/trips/test/crf")
    assert "costs 0.11 per 1,000 sentences" in choice.summary
    assert choice.notes[0].startswith("For speed, consider crf (68.0 micro F1): it is the fastest")


def test_a_system_that_was_dropped_far_behind_is_not_named_for_speed(hundred):
    def fastest(right, answered):
        built = hundred().scoring("kv", 70, sentences_per_second=2)
        about = {"planned": len(answered), "sentences_per_second": 900}
        return recommended(built.scoring("crf", right, answered, **about)).fastest

    assert fastest(range(1, 10), range(10)) == "m/trips/test/kv"
    assert fastest(range(1, 70), range(98)) == "None/trips/test/crf"


def test_three_gold_spans_are_too_few_to_call_a_system_that_misses_them_close(built):
    for row in built.sentences["trips", "test"][3:]:
        row["gold"] = []
    built.cell("kv", {n: [("city", f"x{n}")] * (n < 3) for n in range(100)}, sentences_per_second=2)
    choice = recommended(built.cell("xml", {n: [] for n in range(100)}, sentences_per_second=900))
    assert choice.fastest == choice.cell
    assert choice.notes[0] == "With only 3 gold spans, the intervals are unreliable."


def test_a_system_on_fewer_sentences_must_be_significantly_better(hundred):
    def choice(answered):
        return recommended(hundred().scoring("kv", range(3, 100, 2)).scoring("xml", 100, answered)).name

    assert (choice(range(4)), choice(range(40))) == ("kv", "xml")


def test_a_tie_goes_to_the_fewest_tokens(built):
    assert recommended(built.scoring("kv", 70).scoring("crf", range(10, 80), baseline=True)).name == "crf"


def test_the_findings_break_a_tie_as_the_recommendation_does(built):
    report = analyse(built.scoring("kv", 70).scoring("xml", range(10, 80), tokens=50).results())
    assert report.recommendations[0].name == "xml"
    assert "xml is the best recipe" in report.verdicts[0]
