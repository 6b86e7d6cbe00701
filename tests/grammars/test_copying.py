"""The formats that write the sentence again: exact offsets, imperfect copies, and their grammars."""

import random
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slotbench.grammars import FORMATS, grounded_grammar, syntax_grammar
from slotbench.grammars.guided import CandidateSpan, guided_rules, on_whole_paths
from slotbench.grammars.placing import Placer

LABELS = ["city", "City", "music item", "B-org", "R&D", "O", "think"]
PIECES = [
    *("to", "7", "O", "None", "B-city", "<city>", "</city>", "<think>", "</think>", "&amp;", "```", "東京"),
    *("Rodri\u0301guez", "Final answer:", "\x00", "\u200b", *" \n\u00a0<&:-|"),
]


@st.composite
def labelled(draw):
    """A text, and spans that start and end anywhere but on white space."""
    text = draw(st.lists(st.sampled_from(PIECES), max_size=8).map("".join) | st.text(max_size=12))
    edges = sorted(draw(st.sets(st.integers(0, len(text)), max_size=6)))
    stretches = [(start, end) for start, end in pairwise(edges) if text[start:end] == text[start:end].strip()]
    return text, [(*each, label) for each in stretches if (label := draw(st.sampled_from([None, *LABELS])))]


def flat_spans(words, labels):
    yield []
    for first in range(len(words)):
        for last in range(first, len(words)):
            for rest in flat_spans(words[last + 1 :], labels):
                yield from ([(words[first][0], words[last][1], label), *rest] for label in labels)


@pytest.fixture(scope="module")
def verdicts(copying, language):
    grammar = syntax_grammar(copying, LABELS)
    languages = [
        language(grammar.regex, "regex"),
        language(grammar.gbnf),
        language(grammar.gbnf, "sglang-gbnf"),
    ]
    return lambda reply: {bool(re.fullmatch(grammar.regex, reply)), *(reply in each for each in languages)}


@settings(max_examples=60)
@given(sentence=labelled())
def test_what_is_written_is_read_back_with_its_offsets(copying, verdicts, read, sentence):
    text, spans = sentence
    reply = copying.write(text, spans)
    assert read(copying, text, reply, LABELS) == [(label, start, end) for start, end, label in spans]
    assert copying.is_valid(reply, LABELS)
    assert verdicts(reply) == {True}


def test_what_they_write():
    text, spans = "AT&T in New\n York.", [(0, 4, "org"), (8, 17, "city")]
    assert FORMATS["inline"].write(text, spans) == "<org>AT&amp;T</org> in <city>New York</city>."
    assert (
        FORMATS["bio"].write(text, spans) == "AT B-org\n& I-org\nT I-org\nin O\nNew B-city\nYork I-city\n. O"
    )


def test_mentions_without_a_sentence(copying):
    mentions = [("city", "New York"), ("city", "Oslo")]
    assert copying.parse(copying.render(mentions), LABELS) == mentions


def test_of_nested_spans_the_outermost_is_written(copying):
    assert not copying.nests
    nested = [(0, 4, "city"), (0, 13, "org"), (8, 13, "city")]
    assert copying.write("Bank of China", nested) == copying.write("Bank of China", [(0, 13, "org")])


def test_whatever_the_grammar_allows_is_valid(copying, language):
    allowed, seeded = language(syntax_grammar(copying, ["city"]).gbnf), random.Random(0)
    for _ in range(30):
        assert copying.is_valid(
            allowed.draw(seeded, b"</city>" if "inline" in copying.name else b" "), ["city"]
        )


def test_unknown_labels_and_padding_are_refused(copying, verdicts):
    reply = copying.write("to Oslo", [(3, 7, "city")])
    for wrong in (reply.replace("city", "town"), f" {reply}", f"{reply}\n", reply.replace(" ", "  "), ""):
        assert verdicts(wrong) == {False}


@pytest.mark.parametrize("notation", ["gbnf", "sglang-gbnf"])
@pytest.mark.parametrize("text", ["to  New York", "AT&T", 'a"\\', "東京へ", "None", " "])
def test_grounded_allows_exactly_the_sentence_with_any_spans(copying, language, text, notation):
    sentence, labels = Placer(text), ["to", "to.city"]
    replies = {copying.write(text, spans) for spans in flat_spans(sentence.offsets, labels)}
    assert language(grounded_grammar(copying, text, labels), notation).replies() == replies
    assert all(copying.fits(reply, sentence, labels, grounded=True) for reply in replies)


def test_a_reply_that_the_grammar_refuses_does_not_fit(any_format):
    for text, span in (("to Oslo", (3, 5, "city")), ("to Oslo", (3, 7, "town")), ("to Bern", (3, 7, "city"))):
        assert not any_format.fits(any_format.write(text, [span]), Placer("to Oslo"), ["city"], grounded=True)
    assert any_format.fits(
        any_format.write("to Oslo", [(3, 7, "city")]), Placer("to Oslo"), ["city"], grounded=True
    )


def test_the_grounded_grammar_grows_linearly(copying):
    def symbols(words):
        return len(grounded_grammar(copying, " ".join(f"w{at}" for at in range(words)), LABELS).split())

    assert symbols(300) - symbols(200) == symbols(200) - symbols(100) > 0


def test_guided_allows_exactly_the_labellings(copying, language):
    text = "7 at 7:30"
    candidates = [(0, 1, None), (0, 1, "gate"), (1, 2, None), (2, 5, "time"), (2, 3, "gate"), (3, 4, None)]
    grammar = guided_rules(copying, text, on_whole_paths(map(CandidateSpan._make, candidates), 5)).gbnf()
    readings = [[(5, 9, "time")], [(0, 1, "gate"), (5, 9, "time")]]
    assert language(grammar).replies() == {copying.write(text, spans) for spans in readings}


@pytest.mark.parametrize(
    ("copy", "expected"),
    [
        ("gate 7 boards at [7] for Ana Rodríguez", [(17, 18)]),
        ("Gate 7 is boarding at [7].", [(17, 18)]),
        ("Here it is gate [7] boards for [Ana Rodriguez] ok", [(5, 6), (23, 36)]),
        ("at [7] for [ana rodrígez]", [(17, 18), (23, 36)]),
        ("gate 7 [boardsat] 7", [(7, 16)]),
        ("gate 7 boards at [7] for Ana " * 3, [(17, 18)]),
        ("gate 7 boards at 7 for [Jon Vik]", [("Jon Vik",)]),
    ],
)
def test_an_imperfect_copy_is_aligned(copying, read, copy, expected):
    marked = [found.span() for found in re.finditer(r"\[.*?\]", copy)]
    spans = [(start - 2 * at, end - 2 * at - 2, "city") for at, (start, end) in enumerate(marked)]
    reply = copying.write(re.sub(r"[][]", "", copy), spans)
    assert read(copying, "gate 7 boards at 7 for Ana Rodríguez", reply) == [
        ("city", *each) for each in expected
    ]


def test_a_cut_reply_gives_its_whole_spans_and_no_fragment(copying, read):
    text, spans = "Jo Lee to New York City at 7", [("person", 0, 6), ("city", 10, 23)]
    reply = copying.write(text, [(start, end, label) for label, start, end in spans])
    found = [read(copying, text, reply[:cut], truncated=True) for cut in range(len(reply))]
    assert all(each == spans[: len(each)] for each in found)
    assert found[-1] == spans


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("inline", "<s><person>Jo Lee</person> & <CITY>Oslo</city></s>"),
        ("inline", "<person> Jo Lee </person> <and>&amp; <city>Oslo</city>"),
        ("inline", "Jo Lee & Oslo\n<person>**Jo Lee**</person> & <city>Oslo</city>"),
        ("bio", "Jo\tI-person\nLee\tI-PERSON\n&\tO\nOslo\tI-city"),
        ("bio", "Jo: B-person\nLee: E-person\n&: O\nOslo: S-city"),
        ("bio", "Jo/B-person Lee/I-person &/O Oslo/B-city"),
        ("bio", "Tags:\n1. Jo - B-person\n2. Lee - I-person\n\n4. Oslo (B-city)"),
        ("bio", "| Word | Tag |\n|---|---|\n| Jo Lee | B-person |\n| & | O |\n| Oslo | B_city |"),
        ("bio", "Jo person\nLee person\n& O\nOslo city"),
    ],
)
def test_near_misses_are_read_but_invalid(read, name, reply):
    assert read(name, "Jo Lee & Oslo", reply) == [("person", 0, 6), ("city", 9, 13)]
    assert not FORMATS[name].is_valid(reply, ["person", "city"])


def test_nested_tags_are_read(read):
    reply = "<person>Jo of <city>Oslo</city></person>"
    assert read("inline", "Jo of Oslo", reply) == [("person", 0, 10), ("city", 6, 10)]
