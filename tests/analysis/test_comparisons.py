"""Which cells are compared, and on which sentences."""

from slotbench.analysis import analyse


def test_comparisons_use_only_shared_sentences(built):
    # xml has the higher score, but only because it lacks the hard half.
    built.scoring("kv", 50).scoring("xml", 40, answered=range(50))
    report = analyse(built.results())
    assert report.cells.select("name", "micro_f1", "best").rows() == [("kv", 50, True), ("xml", 80, False)]
    pair = report.comparisons.select("a", "sentences", "delta", "complete").row(0)
    assert pair == ("m/trips/test/kv", 50, 20, False)


def test_cells_with_no_sentence_in_common_are_not_compared(built):
    built.scoring("kv", 50, range(50)).scoring("xml", [], range(50, 100))
    report = analyse(built.results())
    assert report.comparisons.is_empty()
    assert "wins" not in report.verdicts[0]


def test_models_are_compared_by_their_best_recipes(built):
    for model, kv, xml in [("big", 90, 80), ("small", 30, 50)]:
        built.scoring("kv", kv, model=model).scoring("xml", xml, model=model)
    between = analyse(built.results()).comparisons.filter(kind="model")
    assert between.select("a", "b", "delta").rows() == [("big/trips/test/kv", "small/trips/test/xml", 40)]


def test_a_pair_is_a_formats_win_only_if_nothing_else_differs(built, tmp_path):
    built.scoring("kv", 90, settings={"temperature": "0"})
    report = analyse(built.scoring("json", 50, settings={"temperature": "1"}).results())
    assert report.comparisons.select("kind", "differs").rows() == [("other", ["format", "temperature"])]
    assert report.tables["comparisons"].frame["differs"].to_list() == ["format, temperature"]
    assert "formats" not in report.tables
    report.export(tmp_path, ["csv"])
    assert '"format, temperature"' in (tmp_path / "all_comparisons.csv").read_text()


def test_examples_from_another_seed_are_a_difference_too(built):
    built.scoring("kv", 90, settings={}).scoring("json", 50, settings={}, examples="random-1")
    assert analyse(built.results()).comparisons["differs"].to_list() == [["format", "examples"]]


def test_the_crf_baseline_stands_under_every_cell_with_its_training_data(built):
    built.scoring("kv", 70).scoring("xml", 60, examples="random-5")
    built.scoring("json", 50, settings={"per_label": "10"})
    report = analyse(built.scoring("crf", 95, baseline=True).results())
    assert report.comparisons.filter(kind="floor")["delta"].to_list() == [-25, -35]
    assert report.floors["name"].to_list() == ["crf"]
    assert report.verdicts[0].endswith("kv trails the baseline crf by 25.0 points.")


def test_other_samples_of_train_are_not_rivals(built):
    built.scoring("kv", 70).scoring("xml", 50)
    built.scoring("kv free 20", 95, train_size=20)
    report = analyse(built.scoring("kv free again", 90, repeat=1).results())
    assert report.comparisons["delta"].to_list() == [20]
    assert (
        "a mean 80.0 micro F1 over 2 draws. It is significantly better than xml (+30.0)" in report.verdicts[0]
    )
