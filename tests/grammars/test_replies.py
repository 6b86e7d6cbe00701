"""Reading what models really write: parsing is lenient, and validity is strict."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slotbench.grammars import FORMATS, Mention
from slotbench.grammars.placing import Placer

LABELS = ["city", "time"]
ANSWER = [Mention("time", "7:30"), Mention("city", "Paris, Texas")]
OSLO = [Mention("city", "Oslo")]


@pytest.mark.parametrize(
    "wrapping",
    [
        "<think>\nPerhaps\nDRAFT\n</think>\n\nANSWER",
        "\n<think>DRAFT</think>ANSWER",
        "The template opened this block.\nDRAFT\n</think>\nANSWER",
        "```\nANSWER\n```",
        "```json\r\nANSWER\r\n```\r\n",
        "Unlike\nDRAFT\nit is:\n```text\nANSWER\n```\nDRAFT",
        "```xml\nANSWER",
        "<think>\n```\nDRAFT\n```\n</think>\n```\nANSWER\n```",
        "\n ANSWER \n",
    ],
)
@pytest.mark.parametrize("mentions", [ANSWER, []], ids=["some", "none"])
def test_only_the_answer_is_read(format, wrapping, mentions):
    reply = wrapping.replace("DRAFT", format.render(OSLO)).replace("ANSWER", format.render(mentions))
    assert format.parse(reply, LABELS) == mentions
    assert format.is_valid(reply, LABELS)


def test_thinking_that_never_ends_is_no_answer(format):
    reply = f"<think>\n{format.render(ANSWER)}\nOr else"
    assert format.parse(reply, LABELS, truncated=True) == []
    assert not format.is_valid(reply, LABELS)


def test_think_can_be_a_label(format):
    mentions = [Mention("think", "twice"), *OSLO]
    assert format.parse(format.render(mentions), ["think", "city"]) == mentions


def test_a_cut_reply_gives_its_whole_mentions_and_no_fragment(format):
    mentions = [*ANSWER, Mention("city", 'A&B "<x>" \\ y'), *OSLO]
    reply = format.render(mentions)
    ends = [len(format.render(mentions[: at + 1])) - len(format.closing) for at in range(len(mentions))]
    for cut in range(len(reply)):
        found = format.parse(reply[:cut], LABELS, truncated=True)
        assert found == mentions[: len(found)]
        # A mention may be known to be whole a character before or after its end.
        assert sum(end < cut for end in ends) <= len(found) <= sum(end <= cut + 1 for end in ends)


@pytest.mark.parametrize("reply", ["oops", "", " \n", "```\n```"])
def test_a_reply_without_an_answer_is_invalid(format, reply):
    assert format.parse(reply, LABELS) == []
    assert not format.is_valid(reply, LABELS)


def test_prose_around_the_answer_is_read_past_but_invalid(format):
    reply = f"Here you are.\n{format.render(ANSWER)}\nAnything else?"
    assert format.parse(reply, LABELS) == ANSWER
    assert not format.is_valid(reply, LABELS)


def test_a_wrong_label_is_kept_and_is_no_fault_of_syntax(format):
    reply = format.render([Mention("CITY", "oslo"), Mention("Planet", "Mars")])
    assert format.parse(reply, LABELS) == [("city", "oslo"), ("Planet", "Mars")]
    assert format.is_valid(reply, LABELS)


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("kv", "time: 7:30\ncity: Paris, Texas"),
        ("kv", "time: 7:30\r\ncity: Paris, Texas\r\n"),
        ("value-first", "7:30: time\nParis, Texas: city"),
        ("json", '[{"time": "7:30"}, {"city": "Paris, Texas"}]'),
        ("json", '[\n  {"time":"7:30"},\n  {"city":"Paris,\\u0020Texas"}\n]'),
        ("xml", "<time>7:30</time><city>Paris, Texas</city>"),
        ("xml", "<time>7&#58;30</time>\n<city>Paris, Texas</city>"),
    ],
)
def test_a_colon_or_a_comma_does_not_split_a_value(name, reply):
    assert FORMATS[name].parse(reply, LABELS) == ANSWER
    assert FORMATS[name].is_valid(reply, LABELS)


@pytest.mark.parametrize(
    ("name", "reply", "expected"),
    [
        ("kv", "- city: Oslo\n2. time: 7", [*OSLO, ("time", "7")]),
        ("kv", "**city**: Oslo\n* **time:** 7", [*OSLO, ("time", "7")]),
        ("kv", "city:Oslo", OSLO),
        ("kv", "time:\ncity: Oslo", OSLO),
        ("value-first", "Oslo:city", OSLO),
        ("json", '{"city": "Oslo", "city": "Rome"}', [*OSLO, ("city", "Rome")]),
        ("json", '[{"city": ["Oslo", "Rome"]}]', [*OSLO, ("city", "Rome")]),
        ("json", '[{"time": 7}, {"city": null}]', [("time", "7")]),
        ("json", '[{"city": "Oslo"},]', OSLO),
        ("json", '[{"city": "C:\\Oslo"}]', [("city", "C:\\Oslo")]),
        ("xml", "<slots><city>Oslo</city></slots>", OSLO),
        ("xml", "<time>7</city><city>Oslo</CITY>", OSLO),
        ("xml", "<city>AT&T</city>", [("city", "AT&T")]),
        ("xml", "<city>a<b</city>", [("city", "a<b")]),
    ],
)
def test_near_misses_are_read_but_invalid(name, reply, expected):
    assert FORMATS[name].parse(reply, LABELS) == expected
    assert not FORMATS[name].is_valid(reply, LABELS)


PIECES = [
    *'[]{}<>/"\\:,&#;*- \n7',
    "city",
    '"city": ',
    "<city>",
    "</city>",
    "\\ud800",
    "&#xd800;",
    "```",
    "<think>",
    "</think>",
    " B-city\n",
]


@settings(max_examples=40)
@given(reply=st.lists(st.sampled_from(PIECES), max_size=25).map("".join), truncated=st.booleans())
def test_any_reply_gives_values_that_can_be_stored(any_format, reply, truncated):
    assert any_format.is_valid(reply, LABELS) in (True, False)
    placed = any_format.read(reply, Placer("city 7: <city> 7"), LABELS, truncated=truncated)
    for _, value in [*any_format.parse(reply, LABELS, truncated=truncated), *(each for each, _ in placed)]:
        assert value.encode().decode() == " ".join(value.split()) != ""
