"""Only the final answer is read, and a reply without one is not taken for "nothing found"."""

import pytest

from slotbench.grammars import FORMATS, split_reasoning
from slotbench.grammars.placing import Placer

LABELS = ("person", "city")
TEXT = "Mira flies to Oslo today"
TAGS = [
    ("<think>", "</think>"),
    ("", "</think>"),
    ("<thinking>\n", "\n</thinking>\n"),
    ("<Reasoning>", "</Reasoning>\n<answer>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("analysis", "assistantfinal"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>"),
    ("Here is my thought process:\n", "\nHere is my response:\n"),
]


def filled(format, wrapping, spans=((14, 18, "city"),)):
    return wrapping.replace("DRAFT", format.write(TEXT, [(0, 4, "city")])).replace(
        "ANSWER", format.write(TEXT, spans)
    )


def why(format, reply, truncated=False):
    return format.why_no_answer(reply, Placer(TEXT), LABELS, truncated=truncated)


@pytest.mark.parametrize(("opening", "closing"), TAGS)
def test_reasoning_is_split_from_the_answer(opening, closing):
    reasoning, answer = split_reasoning(f"{opening}Is it Mira?{closing}city: Oslo")
    assert (reasoning, answer.strip()) == ("Is it Mira?", "city: Oslo")


def test_a_reply_without_reasoning_is_all_answer():
    assert split_reasoning("city: Oslo\n") == ("", "city: Oslo\n")
    assert split_reasoning("<thought>x</thought>", ["thought"]) == ("", "<thought>x</thought>")
    assert split_reasoning("tag: </think>", text="type </think> here") == ("", "tag: </think>")


def test_only_the_final_answer_is_read(any_format, read):
    wrappings = [
        *(f"{opening}Say\nDRAFT\nor not.{closing}ANSWER" for opening, closing in TAGS),
        "<think>DRAFT</think>\nDRAFT\n<think>No.</think>\nANSWER<|im_end|>",
        "ANSWER\n<reasoning>\nDRAFT\n</reasoning>",
        "DRAFT\n<answer>\nANSWER\n</answer>\nDRAFT",
        "```\nDRAFT\n```\nBetter:\n```\nANSWER\n```\nUse it so\n```python\nprint(reply)\n```",
        "```\nDRAFT\n```\n**Final answer:**\nANSWER",
        "DRAFT\nSo the final answer is: ANSWER",
        "DRAFT\n\n## Final Response\n\nANSWER",
        "DRAFT\nWait, that is a name.\nANSWER",
        "First try:\nDRAFT\nSecond try:\nANSWER",
        "DRAFT\n\nHmm, let me fix that.\nANSWER",
        "ANSWER\nActually, I am sure.",
    ]
    for wrapping in wrappings:
        assert read(any_format, TEXT, filled(any_format, wrapping)) == [("city", 14, 18)], wrapping
        nothing = filled(any_format, wrapping, spans=())
        assert (read(any_format, TEXT, nothing), why(any_format, nothing)) == ([], None), wrapping


def test_a_cut_inside_reasoning_gives_no_mentions(any_format, read):
    for wrapping in (
        *(f"{opening}Say\nDRAFT\nor is i" for opening, _ in TAGS),
        "Okay, so I have to find these:\nDRAFT\nThen",
        "DRAFT\nWait, that is a na",
        "I could write\n```\nDRAFT\n```\nbut",
    ):
        reply = filled(any_format, wrapping)
        assert read(any_format, TEXT, reply, truncated=True) == [], wrapping
        assert why(any_format, reply, truncated=True) == "reasoning"


def test_a_cut_after_reasoning_keeps_the_whole_mentions(any_format, read):
    for opening in (
        "",
        "Sure! I found these.\n",
        "The entities:\n\n",
        "<think>DRAFT</think>",
        "Hmm\nDRAFT\nFinal answer:\n",
        "First\n```\nDRAFT\n```\nthen\n```text\n",
    ):
        reply = filled(any_format, f"{opening}ANSWER\nand")
        assert read(any_format, TEXT, reply, truncated=True) == [("city", 14, 18)], opening


def test_words_of_the_sentence_are_not_taken_for_second_thoughts(read):
    text = "Oslo plays Wait, Wait and Final Answer"
    reply = "Oslo: city\nWait, Wait: show\nFinal Answer: show\nBern: city"
    assert [label for label, *_ in read("value-first", text, reply, ["city", "show"])] == [
        "city",
        "show",
        "show",
        "city",
    ]


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ("None.", None),
        ("**N/A**", None),
        ("There are no named entities in this sentence.", None),
        ("I couldn't find any slots.", None),
        ("ANSWER", None),
        ("", "unreadable"),
        ("...", "unreadable"),
        ("I am sorry, but I cannot help with that.", "unreadable"),
        ("Error: overloaded", "unreadable"),
        ("<think>DRAFT</think>", "reasoning"),
        ("<think>DRAFT", "reasoning"),
        ("<think>DRAFT</think>Hello!", "unreadable"),
    ],
)
def test_why_a_reply_gives_no_answer(any_format, reply, reason):
    assert why(any_format, filled(any_format, reply)) == reason


@pytest.mark.parametrize(
    ("name", "reply", "reason"),
    [
        ("json", "{}", None),
        ("json", '{"entities": [], "city": null}', None),
        ("json", '[{"city": "Bern"}]', None),
        ("json", '[{"city": "Os', "unreadable"),
        ("json", '["Oslo"]', "unreadable"),
        ("json", '[{"Oslo"}]', "unreadable"),
        ("kv", "person: N/A", None),
        ("kv", "person:\ncity:", None),
        ("xml", "<person></person><city/>", None),
        ("inline", "Mira flew to Oslo today.", None),
    ],
)
def test_nothing_found_in_a_formats_own_ways(name, reply, reason):
    assert why(FORMATS[name], reply) == reason
