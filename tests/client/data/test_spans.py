"""Offsets, documents, and what is skipped or mended."""

import json
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slotbench.client.core import Sentence, Span
from slotbench.client.data import native_record, read_sentences
from slotbench.client.data.segments import cut_document, sentence_starts
from slotbench.client.errors import InputError

EMOJI = "🙂🙂 to Oslo now"  # Oslo is 6-10 in code points, and 8-12 in UTF-16


def record(text, *spans, **more):
    return json.dumps({"text": text, "spans": spans, **more}) + "\n"


def xmi(text, *elements):
    head = '<xmi:XMI xmlns:xmi="x" xmlns:custom="http:///webanno/custom.ecore">'
    return "\n".join([head, *elements, f"<cas:Sofa sofaString={quoteattr(text)}/></xmi:XMI>"])


def test_utf16_offsets_are_known_by_the_quoted_text(read):
    for start in (6, 8):
        span = {"start": start, "end": start + 4, "text": "Oslo", "labels": ["city"]}
        assert read("a.jsonl", record(EMOJI, span)) == [(EMOJI, [("city", "Oslo")])]


def test_utf16_offsets_without_a_quote_need_the_flag(read):
    with pytest.raises(InputError, match=r"line 1: .*--offsets utf-16"):
        read("a.jsonl", record(EMOJI, [8, 12, "city"]))
    assert read("a.jsonl", record(EMOJI, [8, 12, "city"]), offsets="utf-16")[0][1] == [("city", "Oslo")]
    assert read("a.jsonl", record(EMOJI, [8, 12, "city"]), offsets="code-points")[0][1] == [("city", "lo n")]
    assert read("a.jsonl", record(EMOJI, [6, 10, "city"]))[0][1] == [("city", "Oslo")]


def test_offsets_that_include_their_end_are_refused(read):
    with pytest.raises(InputError, match="6 of 6 spans start or end inside a word"):
        read("a.jsonl", record("to Oslo", [3, 6, "city"]) * 6)
    assert len(read("a.jsonl", record("to Oslo", [3, 6, "city"]) * 6, offsets="code-points")) == 6
    assert len(read("a.jsonl", record("去北京吧", [1, 3, "city"]) * 6)) == 6


def test_spans_are_trimmed_sorted_and_distinct_with_a_note(read):
    content = record("Bank of Ghana ", [7, 14, "LOC"], [0, 13, "ORG"], [0, 13, "ORG"], [4, 5, "X"])
    assert read("a.jsonl", content)[0][1] == [("ORG", "Bank of Ghana"), ("LOC", "Ghana")]
    assert all(word in read.notes for word in ("trimmed", "repeat", "nothing but white space"))


def test_no_row_is_dropped_in_silence(read):
    content = record("a", [0, 1, "x"]) + record(" ") + record("b", answer="reject") + '{"text": "c"}'
    assert [text for text, _ in read("a.jsonl", content)] == ["a", "c"]
    assert "rows without text were skipped (1, first at line 2)" in read.notes
    assert "rejected or ignored examples were skipped (1, first at line 3)" in read.notes
    assert "having no spans (1, first at line 4)" in read.notes


def test_label_studio_reads_finished_annotations_not_predictions(read):
    def attempt(label, **more):
        return {"result": [{"value": {"start": 0, "end": 4, "labels": [label]}}], **more}

    attempts = [attempt("old"), attempt("new"), attempt("skipped", was_cancelled=True)]
    tasks = [
        {"data": {"text": "Oslo"}, "annotations": attempts, "predictions": [attempt("guess")]},
        {"data": {"text": "Bern"}, "annotations": [], "predictions": [attempt("guess")]},
    ]
    assert read("a.json", json.dumps(tasks)) == [("Oslo", [("new", "Oslo")])]
    assert "tasks without annotations were skipped" in read.notes
    assert [spans[0][0] for _, spans in read("a.json", json.dumps(tasks), label_column="predictions")] == [
        "guess"
    ] * 2


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("🙂 Hi\nto Oslo", 8),
        ("🙂 Hi\nto Oslo", 9),
        ("🙂 Hi\r\nto Oslo", 9),
        ("🙂 Hi\r\nto Oslo", 8),
        ("\ufeff🙂 Hi\nto Oslo", 9),
    ],
)
def test_brat_offsets_in_each_tools_way_of_counting(read, write, text, start):
    write("a.txt", text)
    annotations = f"T1\tcity {start} {start + 4}\tOslo\nA1\tNegated T1\n#1\tAnnotatorNotes T1\tfine\n"
    assert read("a.ann", annotations, cut_sentences=True) == [("🙂 Hi", []), ("to Oslo", [("city", "Oslo")])]


def test_brat_discontinuous_spans_cover_their_parts(read, write):
    path = write("a.txt", "Pain in left and right lung. See New\nYork.")
    write("a.ann", "T1\tpart 8 12;23 27\tleft lung\nT2\tcity 33 36;37 41\tNew York\n")
    assert [spans for _, spans in read(path)] == [[("part", "left and right lung"), ("city", "New\nYork")]]
    assert "discontinuous spans were read from their first part to their last (1," in read.notes


def test_xmi_counts_in_utf16_and_joins_sentences_that_a_span_crosses(read):
    sentences = [f'<t:Sentence begin="{a}" end="{b}"/>' for a, b in [(0, 6), (8, 11), (12, 17)]]
    spans = [
        '<n:NamedEntity begin="8" end="16" value="LOC"/>',
        '<custom:EVENT begin="3" end="5"/>',
        '<custom:Link begin="3" end="5" Governor="1" Dependent="2"/>',
        '<custom:METADATA begin="0" end="0"/>',
    ]
    assert read("a", xmi("🙂 go.\r\nSt. Paul.", *sentences, *spans)) == [
        ("🙂 go.", [("EVENT", "go")]),
        ("St. Paul.", [("LOC", "St. Paul")]),
    ]


def test_records_are_cut_into_sentences_on_request(read):
    content = record("Dr. Li saw J. Doe, e.g. at 3.5 km. Then Yahoo! Inc fell.\n好。是", [40, 50, "ORG"])
    assert len(read("a.jsonl", content)) == 1
    assert [text for text, _ in read("a.jsonl", content, cut_sentences=True)] == [
        "Dr. Li saw J. Doe, e.g. at 3.5 km.",
        "Then Yahoo! Inc fell.",
        "好。",
        "是",
    ]


@st.composite
def documents(draw):
    words = draw(
        st.lists(st.sampled_from(["Aa", "bé.", "🙂!", "[x:y]", "好。", '"', "#"]), min_size=1, max_size=12)
    )
    text, places = "", []
    for word in words:
        places.append((len(text), len(text) + len(word)))
        text += word + draw(st.sampled_from([" ", "  ", "\n", "\r\n", "\u2028"]))
    ranges = draw(st.lists(st.lists(st.sampled_from(places), min_size=1, max_size=2), max_size=4))
    return Sentence(text, tuple(sorted({Span(min(each)[0], max(each)[1], "x") for each in ranges})))


@given(documents())
def test_cutting_a_document_loses_no_span_and_no_word(document):
    pieces = list(cut_document(document, sentence_starts(document.text)))
    assert [p.value(span) for p in pieces for span in p.spans] == [document.value(s) for s in document.spans]
    assert [word for piece in pieces for word in piece.text.split()] == document.text.split()


@settings(max_examples=40)
@given(sentences=st.lists(documents(), min_size=1, max_size=3))
def test_the_native_format_reads_back(tmp_path_factory, sentences):
    path = tmp_path_factory.getbasetemp() / "native.jsonl"
    lines = (json.dumps(native_record(sentence), ensure_ascii=False) + "\n" for sentence in sentences)
    path.write_bytes("".join(lines).encode())
    assert read_sentences(path) == sentences
