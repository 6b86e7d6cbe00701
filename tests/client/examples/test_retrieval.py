from collections import Counter

import pytest

from slotbench.client import Recipe, Sentence, Span
from slotbench.client.config.recipe import RETRIEVALS
from slotbench.client.examples.pool import Pool
from slotbench.client.examples.sampling import per_label_sample, seeded_order
from slotbench.client.systems.copy import copy_from_examples
from slotbench.client.systems.prompted.prompts import mentions_of


def nearest(texts, query, **settings):
    return [each.text for each in Pool(map(Sentence, texts)).examples(query, Recipe(**settings))]


def labelled(text, **values):
    spans = (
        Span(text.index(value), text.index(value) + len(value), label) for label, value in values.items()
    )
    return Sentence(text, tuple(sorted(spans)))


@pytest.mark.parametrize(
    ("texts", "query", "first"),
    [
        (["set the alarm", "set that to 5"], "set it to 5", 1),
        (["今天天气很好", "我想去北京"], "去北京的机票", 1),
        (["मौसम कैसा है", "दिल्ली की उड़ान"], "दिल्ली जाना", 1),
        (["un thé", "un café"], "le CAFE\u0301", 1),
    ],
)
def test_short_words_and_other_scripts_count(texts, query, first):
    assert nearest(texts, query, shots=1) == [texts[first]]


def test_ties_and_unknown_words_fall_back_on_the_rows_order():
    texts = ["b x", "a x", "c y"]
    assert nearest(texts, "x") == nearest(texts, "unheard of") == nearest(texts, "") == texts


@pytest.mark.parametrize("retrieval", RETRIEVALS)
def test_a_sentence_is_never_its_own_example(retrieval):
    texts = ["fly to Oslo", "Fly  to OSLO", "fly to Rome", "eat"]
    assert sorted(nearest(texts, "fly to oslo", retrieval=retrieval)) == ["eat", "fly to Rome"]


def test_cover_reaches_the_words_that_the_nearest_examples_lack():
    texts = [f"book a cheap flight {n}" for n in range(5)] + [
        "Oslo weather",
        *(f"other {n}" for n in range(20)),
    ]
    query = "book a cheap flight Oslo"
    assert "Oslo weather" not in nearest(texts, query, shots=4)
    assert "Oslo weather" in nearest(texts, query, shots=4, retrieval="cover")


def test_fixed_examples_ignore_the_sentence_and_random_ones_do_not():
    texts = [f"text {n}" for n in range(50)]
    assert nearest(texts, "a", retrieval="fixed") == nearest(texts, "b", retrieval="fixed")
    assert nearest(texts, "a", retrieval="fixed") != nearest(texts, "a", retrieval="fixed", retrieval_seed=1)
    assert nearest(texts, "a", retrieval="random") != nearest(texts, "b", retrieval="random")


def test_a_sample_has_each_label_as_often_as_asked(demo):
    sample = per_label_sample(demo.splits["train"], 5, 0)
    counts = Counter(span.label for each in sample for span in each.spans)
    assert len(counts) == 9
    assert 5 == min(counts.values()) <= max(counts.values()) <= 7
    assert sample != per_label_sample(demo.splits["train"], 5, 1)
    assert set(Pool(demo.splits["train"]).examples("anything", Recipe(per_label=5, shots=500))) == set(sample)


def test_the_seeded_order_of_a_smaller_split_keeps_its_rows_in_the_same_order():
    assert [row for row in seeded_order(100, 3) if row < 20] == seeded_order(20, 3) != list(range(20))


def test_the_floor_copies_the_longest_values_with_the_nearest_examples_labels():
    examples = [labelled("from York", origin="York"), labelled("to New York at 5", to="New York", time="5")]
    copied = copy_from_examples("new york or York at 50", examples)
    assert copied == [("to", "new york"), ("origin", "York")]


def test_the_guide_settles_by_context_and_leaves_a_real_doubt_open():
    cities = ["Oslo", "Rome", "Lima", "Kyiv"]
    flights = [labelled(f"fly from {a} to {b}", origin=a, to=b) for a in cities for b in cities if a != b]
    songs = [
        labelled(f"{verb} Blue", **{label: "Blue"}) for verb, label in (("hear", "song"), ("see", "film"))
    ]
    pool, recipe = Pool(flights + songs), Recipe(shots=20)

    def guide(text):
        return pool.guide(text, pool.examples(text, recipe), recipe)

    settled = guide("fly from Bern to Oslo")
    assert mentions_of(settled.likeliest) == [("origin", "Bern"), ("to", "Oslo")]
    assert (settled.is_open, settled.settled) == (False, 2)
    assert {piece.label for piece in guide("Blue").candidates} >= {"song", "film"}


def test_a_sentence_in_the_pool_gives_its_own_guide_nothing(demo):
    own, *others = demo.splits["train"]
    recipe = Recipe()
    examples = Pool(others).examples(own.text, recipe)
    assert Pool([own, *others]).guide(own.text, examples, recipe) == Pool(others).guide(
        own.text, examples, recipe
    )
