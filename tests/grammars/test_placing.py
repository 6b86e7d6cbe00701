"""Values are given offsets in the user's own text, or none."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slotbench.grammars import FORMATS, Mention
from slotbench.grammars.placing import Placer
from slotbench.grammars.words import word_offsets


def offsets(text, reply):
    return [place for _, place in Placer(text).place(FORMATS["kv"].parse(reply))]


@pytest.mark.parametrize(
    ("text", "reply", "expected"),
    [
        ("from Paris to Paris", "from: Paris\nto: Paris", [(5, 10), (14, 19)]),
        ("from Paris to Paris", "city: Paris\ncity: Paris\ncity: Paris", [(5, 10), (14, 19)]),
        ("New York or York", "city: New York\ncity: York", [(0, 8), (12, 16)]),
        ("2 seats on May 2", "month: May\nday: 2", [(11, 14), (15, 16)]),
        ("Bank of China", "org: Bank of China\nplace: China", [(0, 13), (8, 13)]),
        ("to Oslo from Rome", "from: Rome\nto: Oslo", [(13, 17), (3, 7)]),
        ("at 7:30, please", "time: 7:30", [(3, 7)]),
    ],
)
def test_each_mention_gets_its_own_occurrence(text, reply, expected):
    assert offsets(text, reply) == expected


@pytest.mark.parametrize("value", ["Boston", "Paris", "hotel at 7:30", "7 : 30", "7:30 pm"])
def test_a_value_that_is_not_in_the_sentence_gets_no_offset(value):
    mention = Mention("slot", value)
    assert Placer("a Parisian hotel by 7:30").place([mention]) == [(mention, None)]


@pytest.mark.parametrize(
    ("before", "written", "answered"),
    [
        ("İİ Straße ﬁ ", "Köln", "KÖLN"),
        ("in der ", "Großen Straße", "GROSSEN STRASSE"),
        ("👩‍🚀 ", "Ana Rodri\u0301guez", "ana rodríguez"),
        ("στην ", "ΟΔΟΣ", "οδος"),
        ("to ", "İzmir", "İZMIR"),
        ("to\u00a0", "New \n York", "new york"),
        ("明日は", "東京", "東京"),
        ("मैं ", "दिल्ली", "दिल्ली"),
    ],
)
def test_offsets_index_the_text_whatever_folding_does_to_its_length(before, written, answered):
    [(mention, place)] = Placer(f"{before}{written}!").place([Mention("slot", answered)])
    assert place == (len(before), len(before) + len(written))
    assert mention.value == " ".join(written.split())


@settings(max_examples=150)
@given(text=st.text("ab ß İ:-\u0301東ก\u0e34\n\u00a0\x1f_7👩\u200d", min_size=1) | st.text(), data=st.data())
def test_any_span_of_words_is_found(text, data):
    words = word_offsets(text := f"{text}.")
    first, last = sorted(data.draw(st.tuples(*[st.sampled_from(words)] * 2)))
    assert (first[0], last[1]) in Placer(text).occurrences(" ".join(text[first[0] : last[1]].split()))
