"""The effect of each setting, and whether the best format stays best."""

from itertools import product

from slotbench.analysis import analyse


def grid(hundred, score, draws=1, **axes):
    built = hundred()
    for name, *values, draw in product(("json", "kv"), *axes.values(), range(draws)):
        settings = dict(zip(axes, values, strict=True))
        right = score(name, draw=draw, **settings)
        built.scoring(f"{name} free {' '.join(values)} {draw}", right, settings=settings, repeat=draw)
    return built


def test_each_effect_fixes_the_other_settings_and_is_shown_with_the_spread_over_draws(hundred):
    def score(name, shots, template, draw):
        return 40 + 10 * (name == "kv") + 30 * (shots == "10") + (template == "b") + 2 * draw

    built = grid(hundred, score, draws=3, shots=["0", "10"], template="ab")
    # It has no counterpart in json, so it must not count for kv.
    report = analyse(built.scoring("kv free lone", 0, settings={"shots": "5", "template": "c"}).results())
    effects = report.effects.select(
        "axis", "better", "worse", "effect", "pairs", "draws_agreeing", "significant"
    )
    assert effects.rows() == [
        ("shots", "10", "0", 30, 4, 3, True),
        ("format", "kv", "json", 10, 4, 3, True),
        ("template", "b", "a", 1, 4, 3, False),
    ]
    assert report.verdicts[-1] == (
        "m on trips test: over 3 draws, kv free 10 b averages 83.0 (standard deviation 2.0), "
        "and is the best recipe in 3 of the draws. With the other settings fixed, "
        "shots=10 beats shots=0 by 30.0 F1 and format=kv beats format=json by 10.0 F1. "
        "There is no significant effect of template. "
        "Between draws, a recipe's score has a standard deviation of 2.0. "
        "The best format is kv in all 4 combinations of the other settings."
    )


def test_a_format_that_loses_in_one_setting_is_reported(hundred):
    def score(name, template, draw):
        return 50 if name == "json" else {"a": 90, "b": 30, "c": 49}[template]

    report = analyse(grid(hundred, score, template="abc").results())
    assert report.format_stability.select("setting", "best_here", "lead", "significant").rows() == [
        ("template=a", "kv", 40, True),
        ("template=b", "json", -20, True),
        ("template=c", "json", -1, False),
    ]
    assert report.verdicts[-1].endswith(
        "kv in 1 of the 3 combinations of the other settings. "
        "Another format is significantly better in 1 of the combinations."
    )


def test_a_guide_belongs_to_its_decoding(hundred):
    built = (
        hundred()
        .scoring("kv free", 50, settings={})
        .scoring("kv guided", 70, settings={"guide": "crf", "guide_version": "2"})
    )
    report = analyse(built.results())
    assert report.effects.select("axis", "effect").rows() == [("decoding", 20)]
    assert (report.comparisons["kind"].item(), len(report.verdicts)) == ("decoding", 1)


def test_a_recipe_with_nothing_to_draw_meets_every_draw_of_another(hundred):
    built = hundred().scoring("kv free", 60, settings={"temperature": 0})
    for draw, right in enumerate([70, 40, 40]):
        built.scoring(f"kv free hot {draw}", right, settings={"temperature": 1}, repeat=draw)
    effects = analyse(built.results()).effects
    assert effects.select("better", "effect", "draws_agreeing", "draws").rows() == [("0", 10, 2, 3)]
