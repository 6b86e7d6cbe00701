"""Tokens and tags in columns, as corpora really write them."""

import pytest

from slotbench.client.data import read_sentences
from slotbench.client.data.files import open_input
from slotbench.client.data.tables import csv_rows
from slotbench.client.errors import InputError

ANN = ("Ann Lee left", [("PER", "Ann Lee")])
BERN = ("to Bern", [("LOC", "Bern")])


def tabs(*rows):
    return "".join(row.replace(" ", "\t").replace("~", " ") + "\n" for row in rows)


CASES = {
    "suffix with underscore": tabs("Ann PER_B", "Lee PER_I", "left O", "", "to O", "Bern LOC_B"),
    "hyphen for O": tabs("1 Ann PER_B", "2 Lee PER_I", "3 left -", "", "1 to -", "2 Bern LOC_B"),
    "comments with tabs": tabs(
        "##~a Ann~Lee~left", "Ann B-PER", "Lee I-PER", "left O", "", "##~b to~Bern", "to O", "Bern B-LOC"
    ),
    "ragged": tabs("Ann n x y B-PER", "Lee n I-PER", "left v x y O", "", "to p x y O", "Bern n x y z B-LOC"),
    "end in a column": tabs(
        "TOKEN NE MISC", "Ann B-PER _", "Lee I-PER _", "left O A|EndOfSentence", "to O _", "Bern B-LOC _"
    ),
    "end as a flag": tabs("word tag eos", "Ann B-PER 0", "Lee I-PER 0", "left O 1", "to O 0", "Bern B-LOC 1"),
    "numbers start again": tabs("1 Ann B-PER", "2 Lee I-PER", "3 left O", "1 to O", "2 Bern B-LOC"),
    "links and finer labels": tabs(
        "Ann B-PER B-PER.a Q1", "Lee I-PER I-PER.a Q1", "left O O _", "", "to O O _", "Bern B-LOC B-LOC.b Q7"
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_token_rows(read, case):
    assert read("a.tsv", CASES[case]) == [ANN, BERN]
    assert read("a", CASES[case].replace("\n", "\r\n")) == [ANN, BERN]


@pytest.mark.parametrize(
    ("rows", "text", "note"),
    [
        (("去0 O", "北0 B-X", "京1 I-X"), "去北京", "position in a word"),
        (("我们 O", "_ O", "北京 B-X", "吧 O"), "我们 北京吧", "_ was read as a space"),
        (("#~1 去~北京", "去 O", "~ O", "北 B-X", "京 I-X"), "去 北京", ""),
    ],
)
def test_marks_on_characters_are_not_text(read, rows, text, note):
    assert read("a", tabs(*rows)) == [(text, [("X", "北京")])]
    assert note in read.notes


def test_advice_shows_values_of_the_columns_that_hold_tags(read):
    content = tabs("Ann B-PER B-agent Q1", "left O O _", "Bern B-LOC O Q7")
    with pytest.raises(InputError, match=r"\(2 has 'B-PER, B-LOC'; 3 has 'B-agent'\).*--label-column 2"):
        read("a", content)


def test_a_document_goes_on_past_sentence_ends_in_a_column(write):
    content = "# hipe:document_id = d1\n" + CASES["end in a column"].partition("\n")[2]
    found = read_sentences(write("a.tsv", content))
    assert [(each.document, each.position, each.line) for each in found] == [("d1", 0, 2), ("d1", 1, 5)]


def test_a_lemma_eos_does_not_make_its_column_one_of_flags(read):
    found = read("a", tabs("EOSs eos B-X", "", "route route O", "1 1 B-X", "north north O"))
    assert found[1] == ("route 1 north", [("X", "1")])


def test_a_quote_far_down_a_tsv_is_text(read):
    content = "text\ttags\n" + "to Bern\tO B-LOC\n" * 50 + '"Fine," said Ann\tO O B-PER\n'
    assert read("a.tsv", content) == [BERN] * 50 + [('"Fine," said Ann', [("PER", "Ann")])]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('1\t"play it\n2\tstop\n3\ta 12"\n', ['"play it', "stop", 'a 12"']),
        ('1\t"play\nit"\n2\t"a ""b"""\n', ["play\nit", 'a "b"']),
    ],
)
def test_stray_quotes_do_not_join_rows(write, content, texts):
    with open_input(write("a.tsv", "id\ttext\n" + content)) as file:
        assert [cells[1] for _, cells in csv_rows(file, {"text"})][1:] == texts


@pytest.mark.parametrize(
    "content",
    [
        "word\ttag\nto\tO\nOslo\tB-city\n\nword\ttag\nin\tO\nRome\tB-city\n",
        "to\tO\nOslo\tB-city\n\nin\tO\nRome B-city\n",
        "to O x\nOslo B-city x\n\nin O x\nRome B-city\n",
    ],
    ids=["joined files, each with a header", "a row typed with a space", "a row without its unread column"],
)
def test_files_that_were_joined_or_edited_by_hand(read, content):
    assert read("a", content) == [("to Oslo", [("city", "Oslo")]), ("in Rome", [("city", "Rome")])]
