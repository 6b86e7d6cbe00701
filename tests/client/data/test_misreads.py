"""A reading that looks wrong stops, and `--skip-bad` passes a bad record in any layout."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from slotbench.client.cli.data import data
from slotbench.client.errors import InputError

CASES = Path(__file__).parent / "cases"
OSLO, BERN = (f"to {city}" for city in ("Oslo", "Bern"))
GOOD = '{"text": "to Oslo", "spans": [[3, 7, "city"]]}\n'


def record(**fields):
    return json.dumps({"text": OSLO, **fields}) + "\n"


def task(value):
    return json.dumps({"data": {"text": OSLO}, "annotations": [{"result": [{"value": value}]}]})


DOUBTFUL = {
    "no outside": ("Mira B-NNP\nflies B-VBZ\n\n" * 20, "nearly every token is tagged"),
    "tags in records": (record(tags=["B-A", "B-B"]) * 20, "nearly every token is tagged"),
    "chunks": ("Mira NNP B-NP\nflies VBZ B-VP\n. . O\n", "the labels are phrase chunks"),
    "other marks": ("text,label\nto [Oslo](city),\n", "no span was read, and texts hold marks"),
    "values": (record(spans=[[3, 7, "Oslo"]]), "1 of 1 labels equal their values, as 'Oslo'"),
    "key and value": ("to O\nOslo B-type=LOC\n", "the label 'type=LOC' holds another layout's syntax"),
    "WebAnno's numbers": ("to _\nOslo LOC[1]\nnow _\n", r"the label 'LOC\[1\]' holds"),
    "tags as labels": (record(spans=[[0, 2, "B-X"], [3, 7, "I-X"]]), "are tags of tokens"),
    "another field": (record(label=[], gold=[[3, 7, "city"]]), "no span was read, .*'gold'"),
    "classes": (task({"choices": ["travel"]}), "hold 'choices', and no spans"),
    "bare regions": (task({"start": 3, "end": 7}), "no span was read, and regions without a label"),
    "another type": (
        '<x:XMI><t:Place begin="3" end="7" kind="city"/><c:Sofa sofaString="to Oslo"/></x:XMI>',
        "no span was read, .*--label-column Place.value",
    ),
}


@pytest.mark.parametrize("case", DOUBTFUL)
def test_a_doubtful_reading_stops_until_it_is_trusted(read, case):
    content, cause = DOUBTFUL[case]
    with pytest.raises(InputError, match=f"mine.*{cause}.*--trust-labels"):
        read("mine", content)
    assert read("mine", content, trust_labels=True)
    assert read("mine", content, as_predictions=True)


@pytest.mark.parametrize(
    ("content", "column"),
    [
        (record(entities=[{"start": 3, "end": 7, "label": "Oslo", "kind": "city"}]), "entities.kind"),
        (DOUBTFUL["another field"][0], "gold"),
        (DOUBTFUL["another type"][0], "Place.kind"),
    ],
)
def test_the_label_column_settles_it(read, content, column):
    with pytest.raises(InputError, match="--label-column"):
        read("mine", content)
    assert read("mine", content, label_column=column) == [(OSLO, [("city", "Oslo")])]
    assert not read.notes


def test_a_chosen_column_is_read_with_the_doubt_as_a_note(read):
    content = "Mira NNP\nflies VBZ\nto TO\nOslo NNP\nnow RB\n"
    with pytest.raises(InputError, match=r"nearly every token is tagged \(5 of 5, as 'NNP, VBZ"):
        read("mine", content, layout="conll")
    assert read("mine", content, layout="conll", label_column="2")
    assert "nearly every token is tagged" in read.notes


@pytest.mark.parametrize(
    "content",
    [
        record(spans=[]),
        record(spans=[], input_spans=[[3, 7, "city"]], unplaced=[{"label": "city", "value": "Rome"}]),
        record(spans=[[0, 7, "address"]]) * 50,
        record(spans=[[3, 7, "city"], [0, 2, "to"]]),
        "Mira B-PER\nHolt I-PER\n",
        "to O\nOslo O\n",
    ],
)
def test_sound_files_raise_no_doubt(read, content):
    assert read("mine", content)
    assert not read.notes


def conllu(*words):
    return "".join(f"{n}\t{w}\t_\t_\t_\t_\t0\tdep\t_\tname={t}\n" for n, (w, t) in enumerate(words, 1)) + "\n"


def three(shape, bad, before=""):
    return before + shape.replace("@", "Oslo") + bad + shape.replace("@", "Bern")


JSON = GOOD.replace("Oslo", "@")
XMI = '<NamedEntity begin="{}" end="{}" value="city"/>\n'
BAD = {
    "span": (three(JSON, GOOD.replace("7", "9")), 2),
    "JSON": (three(JSON, GOOD[:20] + "\n"), 2),
    "first line": (GOOD[:20] + "\n" + three(JSON, ""), 1),
    "array": (f"[\n{three(JSON + ',', '12,').rstrip(',')}]", 3),
    "tags": (
        three('{"tokens": ["to", "@"], "tags": ["O", "B-city"]}\n', '{"tokens": [], "tags": ["O"]}\n'),
        2,
    ),
    "token spans": (
        three('{"tokenized_text": ["to", "@"], "ner": [[1, 1, "city"]]}\n', '{"ner": [[1, 1, "city"]]}\n'),
        2,
    ),
    "CoNLL row": (three("to O\n@ B-city\n\n", "to O\nRome\nnow O\n\n"), 5),
    "CoNLL tag": (three("to O\n@ B-city\n\n", "Rome city\n\n").replace("Bern B", "Bern I"), 4),
    "cut tag": (three("to O\n@ B-city\n\n", "") + "Rome B-ci", 7),
    "CoNLL-U": (three(conllu(("to", "O"), ("@", "B-city")), "1\tRome\n\n"), 4),
    "tagged": (three("to|O @|B-city\n", "to|O Rome\n"), 2),
    "inline": (three("to [city : @]\n", "to [city : Ro\n"), 2),
    "cells": (three("1,to [city : @]\n", "2,yes, please\n", "id,text\n"), 3),
    "quotes": (three("1,to [city : @]\n", '2,"a "b" c"\n', "id,text\n"), 3),
    "Rasa": (three("    - to [@](city)\n", "    - to [Rome](ci\n", "nlu:\n- intent: a\n  examples: |\n"), 5),
    "PubTator": (three("@|t|to @\n@\t3\t7\t@\tcity\n\n", "2|t|to Rome\n2\t2\t6\tRome\tcity\n\n"), 5),
    "WebAnno": (
        three(
            "#Text=to @\n1-1\t0-2\tto\t_\n1-2\t3-7\t@\tcity\n",
            "#Text=to Rome\n1-1\t0-2\tto\n",
            "#FORMAT=WebAnno TSV 3.3\n#T_SP=webanno.custom.Span|label\n",
        ),
        7,
    ),
    "XMI": (
        f"<x:XMI>\n{XMI.format(3, 7)}{XMI.format(11, 15)}{XMI.format(19, 99)}"
        '<S sofaString="to Oslo&#10;to Bern&#10;to Rome"/></x:XMI>',
        4,
    ),
}


def check_skips(read, path, place):
    with pytest.raises(InputError, match=f"{place}: .*pass --skip-bad to leave it out$"):
        read(path)
    assert read(path, skip_bad=True) == [(OSLO, [("city", "Oslo")]), (BERN, [("city", "Bern")])]
    assert read.notes.count("Skipped ") == 1
    assert f"{place}: " in read.notes


@pytest.mark.parametrize("case", BAD)
def test_skip_bad_reads_the_rest_and_lists_the_record(read, write, case):
    content, line = BAD[case]
    check_skips(read, write("mine", content), f"mine, line {line}")


def test_skip_bad_in_pairs_of_files_and_in_folders(read, write):
    write("seq.in", "to Oslo\nto Rome\nto Bern\n")
    check_skips(read, write("seq.out", "O B-city\nO\nO B-city\n"), "seq.out, line 2")
    write("a.txt", "to Oslo\nto Rome\nto Bern")
    mentions = "T1\tcity 3 7\tOslo\nT2\tcity 10 14\tRome\nT3\tcity 19 23\tBern\n"
    check_skips(read, write("a.ann", mentions), "a.ann, line 2")
    write("folder/a.jsonl", three(JSON, ""))
    check_skips(read, write("folder/b.xmi", "<x:XMI><cut").parent, "b.xmi")


def test_every_skipped_line_is_listed(read):
    read("mine", GOOD + "12\n" * 30 + GOOD * 120, skip_bad=True)
    assert all(f"line {line}" in read.notes for line in range(2, 32))


@pytest.mark.parametrize(("bad", "good", "plain"), [(1, 0, 9), (2, 1, 0), (6, 20, 0), (30, 10, 900)])
def test_skip_bad_stops_when_the_layout_must_be_wrong(read, bad, good, plain):
    content = GOOD * good + record(spans=[]) * plain + GOOD.replace("7", "70") * bad
    with pytest.raises(
        InputError, match=f"would drop {bad} of {bad + good} .*line {good + plain + 1}: the span"
    ):
        read("mine", content, skip_bad=True)


def test_the_command_takes_skip_bad():
    arguments = [str(CASES / "one_bad_span.jsonl"), "--jsonl", "--skip-bad"]
    result = CliRunner().invoke(data, arguments)
    assert [json.loads(line)["text"] for line in result.stdout.splitlines()] == ["fly to Oslo", "fly to Bern"]
    assert "one_bad_span.jsonl, line 2: the span 7-14" in result.stderr
