"""Replies as chat models write them, read with the sentence at hand."""

import json
from pathlib import Path

import pytest

from slotbench.grammars import FORMATS, escape_control_tokens, grounded_grammar
from slotbench.grammars.guided import CandidateSpan, guided_rules
from slotbench.grammars.placing import Placer

LABELS = ("person", "city")
TEXT = "Mira flies to Oslo"
MIRA, OSLO = ("person", 0, 4), ("city", 14, 18)
CASES = [json.loads(line) for line in Path(__file__).with_name("replies.jsonl").read_text().splitlines()]


def values(name, text, reply, labels=LABELS, truncated=False):
    placed = FORMATS[name].read(reply, Placer(text), labels, truncated=truncated)
    return [[label, text[slice(*place)] if place else f"?{value}"] for (label, value), place in placed]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["reply"][:30])
def test_reported_replies(case):
    assert values(case["format"], case["text"], case["reply"]) == case["mentions"]


@pytest.mark.parametrize("name", ["json", "json-records"])
@pytest.mark.parametrize(
    "reply",
    [
        '[{"value": "Mira", "label": "PERSON"}, {"entity_type": "city", "span": "Oslo", "score": 0.9}]',
        '[{"entity": "person", "word": "Mira"}, {"entity": "Oslo", "type": "city"}]',
        '[{"name": "person", "value": "Mira"}, {"slotName": "city", "slotValue": ["Oslo"]}]',
        '[{"who": "Mira", "what": "person"}, {"Oslo": "city"}]',
        '[["Mira", "person"], ["city", "Oslo", 14, 18]]',
        '{"person": [{"text": "Mira", "start": 0}], "city": {"value": "Oslo"}}',
        '{"text": "Mira flies to Oslo", "slots": {"person": "Mira", "city": ["Oslo"], "date": null}}',
        '[{"person": "Mira", "start": 0, "end": 4}, {"city": "Oslo", "confidence": 1}]',
        '[{"text": "Mira", "labels": ["person"]}，{"city"："Oslo"}]',
        '{"person": "Mira"}\n{"city": "Oslo"}',
        '"person": "Mira", "city": "Oslo"',
        "[{'text': 'Mira', 'label': 'person', 'note': None} {'text': 'Oslo', 'label': 'city',},]",
        "{entities: [{person: Mira}, // a name\n {“city”: “Oslo”}]}",
        '[{"person": "Mira"}, {"city": "Oslo}]',
        '[{"person": "Mira"}, {"city": "Oslo"',
        '[{"person": "Mira"}, {"city": "Oslo"}, {"city": "N/A"}, {"person": ""}]',
        'See [1] and {this}: [{"person": "Mira"}, {"city": "Oslo"}] :-]',
        '<tool_call>{"name": "tag", "arguments": {"person": "Mira", "city": "Oslo"}}</tool_call>',
    ],
)
def test_any_shape_of_json(read, name, reply):
    assert read(name, TEXT, reply) == [MIRA, OSLO]


@pytest.mark.parametrize(
    ("text", "reply", "expected"),
    [
        ("call O'Hara in Oslo", "[{'person': 'O'Hara'}, {'city': 'Oslo'}]", ["O'Hara", "Oslo"]),
        ("call O'Hara", r"[{'person': 'O\'Hara'}]", ["O'Hara"]),
        ('call Jo "Red" Lee', '[{"person": "Jo "Red" Lee"}]', ['Jo "Red" Lee']),
        ("Oslo or Bern", '{"city": "Oslo", "city": "Bern",}', ["Oslo", "Bern"]),
        ("at 7.50", "[{'city': 7.50}]", ["7.50"]),
    ],
)
def test_repair_changes_no_value(text, reply, expected):
    assert [value for _, value in values("json", text, reply)] == expected


@pytest.mark.parametrize("truncated", [True, False])
@pytest.mark.parametrize(
    "whole",
    [
        "[{'person': 'Jo Lee'}, {'city': 'New York City'}]",
        '{"entities": [{"label": "person", "text": "Jo Lee"}, {"text": "New York City", "type": "city"}]}',
        "[{person: Jo Lee}, {city: New York City}]",
        '{"person": ["Jo Lee"], "city": ["New York City"]}',
    ],
)
def test_a_value_that_was_cut_is_never_completed(whole, truncated):
    expected = [["person", "Jo Lee"], ["city", "New York City"]]
    for cut in range(len(whole)):
        found = values("json", "Jo Lee of New York City", whole[:cut], truncated=truncated)
        assert found == expected[: len(found)]
    assert found == expected[: len(found)] != []


def test_labels_may_be_named_like_a_records_keys():
    labels = ("name", "type", "text")
    assert values("json", TEXT, '{"name": "Mira", "type": "Oslo"}', labels) == [
        ["name", "Mira"],
        ["type", "Oslo"],
    ]
    assert values("json", TEXT, '[{"text": "Mira", "type": "name"}]', labels) == [["name", "Mira"]]


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("kv", '1. person: "Mira"\n10. city: “Oslo”.'),
        ("kv", "+ **person: Mira**\n• `city`: *Oslo* (the capital)"),
        ("kv", '"person": "Mira",\n"city": ["Oslo"]'),
        ("kv", "person： Mira\ncity: none\ncity: [not specified]\ncity: -\ncity:Oslo"),
        ("kv", "**Person:**\n- Mira\n\n### city:\n1. Oslo\n\nAnything else?"),
        ("kv", "person: Mira, city: Oslo"),
        ("kv", "1、person：Mira\ncity:\nOslo\nThat is all."),
        ("kv", "label: person\nvalue: Mira\n\n- Text: Oslo\n  Type: city"),
        ("xml", '<entity type="person">Mira</entity><city id="2">Oslo</city>'),
        ("xml", "<e><label>person</label><value>Mira</value></e><text>Oslo</text><type>city</type>"),
        ("inline", "<span class='person'>Mira</span> flies to <city>Oslo</city>"),
        ("value-first", "* **Mira**: **person**\n2) 'Oslo'：city."),
        ("value-first", "**Mira:** person\nN/A: person\n`Oslo: city`"),
        ("value-first", "Mira: person; Oslo: city"),
        ("prose", "Mira is a person. Oslo is a city."),
        ("prose", "Mira is a person and Oslo is a city in Norway. That is all."),
        ("prose", 'This is my answer.\n- "Mira" is the **person**\n- Oslo is city.'),
        ("xml", '<person>"Mira"</person><person>N/A</person><city>**Oslo**</city>'),
    ],
)
def test_ornaments_come_off(read, name, reply):
    assert read(name, TEXT, reply) == [MIRA, OSLO]


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("from Oslo to Bern via Rome", "Oslo; Bern, and **Rome**", ["Oslo", "Bern", "Rome"]),
        ("from Paris, Texas to Oslo", "Paris, Texas, Oslo", ["Paris, Texas", "Oslo"]),
        ("from Oslo to Bern", '"Oslo", "Bern"', ["Oslo", "Bern"]),
        ("from Oslo to Bern", "Oslo, Bern, Rome", ["Oslo", "Bern", "?Rome"]),
        ("从北京到上海", "北京、上海", ["北京", "上海"]),
        ("to Paris", "Paris, Texas", ["?Paris, Texas"]),
        ("in Trinidad and Tobago", "Trinidad and Tobago", ["Trinidad and Tobago"]),
        ("to 1. FC Köln", "1. FC Köln", ["1. FC Köln"]),
        ("to the U.S. now", '**"U.S."**', ["U.S."]),
        ('play "Help"', '**"Help"**', ['"Help"']),
        ("play N/A", "N/A", ["N/A"]),
        ("call O'Hara", "O’Hara", ["O'Hara"]),
        ("to Baden–Baden at ７：３０", "Baden-Baden, 7:30", ["Baden–Baden", "７：３０"]),
    ],
)
@pytest.mark.parametrize("name", ["kv", "value-first", "json", "xml", "prose", "template"])
def test_a_value_is_given_as_it_stands_in_the_sentence(name, text, value, expected):
    reply = FORMATS[name].render([("city", value)])
    assert values(name, text, reply, ["city"]) == [["city", each] for each in expected]


def test_a_time_under_a_label_is_no_label():
    assert values("kv", "at 7:30", "time:\n- 7:30", ["time"]) == [["time", "7:30"]]


def test_prose_in_the_plural():
    assert values("prose", "Oslo to Bern", "Oslo and Bern are cities.") == [
        ["city", "Oslo"],
        ["city", "Bern"],
    ]


@pytest.mark.parametrize(
    ("before", "name", "after"),
    [
        ("سافرت ب", "القاهرة", " أمس"),
        ("قابلت وَلِ", "محمد علي", ""),
        ("اتصلت بـ", "Google", ""),
        ("נסעתי ל", "תל אביב", " אתמול"),
        ("אמר שב", "ירושלים", ""),
    ],
)
def test_a_name_behind_a_prefix_can_be_generated_and_placed(any_format, language, read, before, name, after):
    text, span = before + name + after, (len(before), len(before + name), "city")
    reply = any_format.write(text, [span])
    assert read(any_format, text, reply) == [("city", *span[:2])]
    for nesting in (0, 2):
        assert reply in language(grounded_grammar(any_format, text, LABELS, nesting=nesting))
    end, length = 1 + len(name.split()), len(text.split())
    outside = [CandidateSpan(at, at + 1, None) for at in (0, *range(end, length))]
    assert reply in language(
        guided_rules(any_format, text, sorted([*outside, CandidateSpan(1, end, "city")])).gbnf()
    )


def test_the_article_that_a_prefix_shortens():
    assert values("kv", "ذهبت للقاهرة", "city: القاهرة") == [["city", "لقاهرة"]]


def test_only_prefixes_are_split_off():
    assert values("kv", "ذهبت سمحمد", "person: محمد") == [["person", "?محمد"]]


@pytest.mark.parametrize("token", ["<|im_end|>", "<｜end▁of▁sentence｜>", "</s>", "[INST]", "<end_of_turn>"])
def test_a_control_token_in_the_sentence(any_format, language, read, token):
    text = f"call {token} in Oslo"
    end = 5 + len(token)
    reply = any_format.write(text, [(5, end, "person"), (end + 4, end + 8, "city")])
    assert token not in escape_control_tokens(text) + escape_control_tokens(reply)
    assert reply in language(grounded_grammar(any_format, text, LABELS))
    for written in (reply, escape_control_tokens(reply), f"<think>Hm.</think>\n{reply}"):
        assert read(any_format, text, written) == [("person", 5, end), ("city", end + 4, end + 8)]
