"""Learning curves, and the spread over draws."""

from itertools import product

import pytest

from slotbench.analysis import analyse
from slotbench.analysis.selection import choose


@pytest.fixture(scope="module")
def curve(hundred):
    built = hundred()
    for name, scores in {"kv free": (60, 62, 64), "crf": (20, 42, 84)}.items():
        for (size, score), draw in product(zip((10, 100, None), scores, strict=True), range(2)):
            about = {
                "train_size": size,
                "train_sentences": size or 1000,
                "settings": {"train_size": str(size)},
            }
            built.scoring(f"{name} size={size} draw={draw}", score + 2 * draw, repeat=draw, **about)
    return analyse(built.results())


def test_a_curve_has_the_mean_and_spread_at_each_size(curve):
    crf = curve.curves.filter(name="crf").select("train_sentences", "draws", "f1", "lowest", "highest")
    assert crf.rows() == [(10, 2, 21, 20, 22), (100, 2, 43, 42, 44), (1000, 2, 85, 84, 86)]
    assert curve.curves["deviation"].to_list() == pytest.approx([2**0.5] * 6)


def test_a_sentence_says_where_the_lead_changes(curve):
    # The model is 20 ahead at 100 and 20 behind at 1,000: halfway on a logarithmic axis is 316.
    assert curve.verdicts[1] == (
        "Learning curve on trips test: m is best with up to about 320 training sentences, and crf is best "
        "with more. The best F1 goes from 61.0 with 10 sentences to 85.0 with 1,000."
    )


def test_the_recommendation_and_the_scores_are_means_on_all_of_train(curve):
    assert (
        "use crf size=None: it scores a mean 85.0 micro F1 over 2 draws" in curve.recommendations[0].summary
    )
    assert curve.tables["scores"].frame["micro"].to_list() == [85, 65]
    assert [len(table.frame) for table in curve.main_tables] == [2, 1, 6]
    assert "over 2 draws, kv free averages 65.0 (standard deviation 1.4)" in curve.verdicts[2]


@pytest.mark.parametrize("system", ["function", "predictions"])
def test_an_external_system_competes_with_the_largest_training_sample(built, system):
    for size, right in [(20, 40), (50, 70)]:
        built.scoring(f"crf size={size}", right, train_size=size, train_sentences=size)
        built.scoring(f"copy size={size}", size // 2, train_size=size, train_sentences=size, baseline=True)
    # The external system has no size, so its baseline learns from all of train.
    built.scoring("copy", 30, train_sentences=900, baseline=True)
    results = built.scoring("mine", 50, model=None, system=system, baseline=False).results()
    report = analyse(results)
    assert report.cells.filter("main")["name"].to_list() == ["crf size=50", "mine"]
    assert "crf size=50 is the best candidate" in report.verdicts[0]
    assert "significantly better than mine (+20.0)" in report.verdicts[0]
    assert "crf is best at every training size" in report.verdicts[1]
    assert [each.name for each in choose(results, on_test=True).candidates] == ["crf size=50", "mine"]
