"""What a record keeps beside its text and spans, in every layout."""

import json
from dataclasses import astuple, fields

import pandas as pd
import pytest

from slotbench.client import Corpus, InputError, ReadOptions, Sentence, Span, load_corpus, read_sentences
from slotbench.client.data.load import load_as_found
from slotbench.client.data.records import native_lines, sentence_from_dict, sentence_to_dict
from slotbench.client.retrieval.split import EvaluationSplit
from slotbench.client.runs.store import corpus_checksum

NYC = {"text": "to NYC", "spans": [{"start": 3, "end": 6, "label": "city"}]}
REGIONS = [{"result": [{"value": {"start": 3, "end": 6, "labels": ["city"]}}]}]
CONLLU = "1\tto\t_\t_\t_\t_\t_\t_\t_\t_\n2\tNYC\t_\t_\t_\t_\t_\t_\t_\tname=B-city\n\n"
WEBANNO = """#FORMAT=WebAnno TSV 3.3
#T_SP=de.tudarmstadt.ukp.dkpro.core.api.ner.type.NamedEntity|identifier|value

#Text=Hi
1-1\t0-2\tHi\t_\t_

#Sentence.id=s2
#Text=to NYC
2-1\t3-5\tto\t_\t_
2-2\t6-9\tNYC\tQ60\tcity
"""
XMI = """<xmi:XMI>
<type:NamedEntity begin="3" end="6" value="city" identifier="Q60"/>
<cas:Sofa sofaString="to NYC"/>
</xmi:XMI>"""
SNIPS = [{"data": [{"text": "to "}, {"text": "NYC", "entity": "city"}]}]


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def known(sentence):
    """Whatever is not the default, apart from the file."""
    values = {each.name: getattr(sentence, each.name) for each in fields(sentence)[2:]}
    values["value"] = sentence.spans[0].value
    return {name: value for name, value in values.items() if name != "file" and value not in (None, "person")}


# The files, of which the first is read, and what its last sentence knows.
CASES = {
    "native": (
        {"a.jsonl": jsonl(NYC | {"id": 7, "document": "d", "intent": "go", "intent_confidence": 0.5})},
        {"id": "7", "line": 1, "document": "d", "position": 0, "intent": "go", "intent_confidence": 0.5},
    ),
    "tokens": (
        {"a.jsonl": jsonl({"id": "x", "Doc ID": 0, "tokens": ["to", "NYC"], "tags": ["O", "B-city"]})},
        {"id": "x", "line": 1, "document": "0", "position": 0},
    ),
    "csv": (
        {"a.csv": "conversation_id,text,intent,labelled_by\nc,to [city : NYC],go,model\n"},
        {"line": 2, "document": "c", "position": 0, "intent": "go", "labelled_by": "model"},
    ),
    "rasa's parse": (
        {
            "a.json": jsonl(
                {"text": "to NYC", "intent": {"name": "go", "confidence": 1}}
                | {"entities": [{"start": 3, "end": 6, "entity": "city", "value": "New York"}]}
            )
        },
        {"line": 1, "intent": "go", "intent_confidence": 1, "value": "New York"},
    ),
    "a value that equals the text": (
        {"a.json": jsonl({"text": "to NYC", "entities": [NYC["spans"][0] | {"value": "NYC"}]})},
        {"line": 1},
    ),
    "rasa": (
        {"a.yml": "nlu:\n- intent: go\n  examples: |\n    - to [NYC](city:New York)\n"},
        {"line": 4, "intent": "go", "value": "New York"},
    ),
    "rasa's objects": (
        {"a.yml": 'nlu:\n- intent: go\n  examples: |\n    - to [NYC]{"entity": "city", "value": "NY"}\n'},
        {"line": 4, "intent": "go", "value": "NY"},
    ),
    "snips": ({"a.json": jsonl({"intents": {"GoTo": {"utterances": SNIPS}}})}, {"line": 1, "intent": "GoTo"}),
    "the snips benchmark": ({"a.json": jsonl({"GoTo": SNIPS})}, {"line": 1, "intent": "GoTo"}),
    "doccano": ({"a.jsonl": jsonl(NYC | {"cats": ["go"]})}, {"line": 1, "intent": "go"}),
    "seq": (
        {"seq.out": "O\nO B-city\n", "seq.in": "hi\nto NYC\n", "label": "greet\ngo\n"},
        {"line": 2, "intent": "go"},
    ),
    "seq with too few intents": (
        {"seq.in": "hi\nto NYC\n", "seq.out": "O\nO B-city\n", "label": "greet\n"},
        {"line": 2},
    ),
    "tagged": ({"a": "to:O NYC:B-city <=> go\n"}, {"line": 1, "intent": "go"}),
    "tagged without an intent": ({"a": "to:O NYC:B-city <=> <NULL>\n"}, {"line": 1}),
    "conll without markers": ({"a": "hi O\n\nto O\nNYC B-city\n"}, {"line": 3}),
    "conll": (
        {"a": "-DOCSTART- O\n\nhi O\n\n-DOCSTART- O\n\nhi O\n\n# id = 3\n# intent = go\nto O\nNYC B-city\n"},
        {"id": "3", "line": 11, "document": "a#2", "position": 1, "intent": "go"},
    ),
    "conll with a header": (
        {"a.csv": "doc_id,sentence_id,word,tag\nd,1,hi,O\nd,2,to,O\nd,2,NYC,B-city\n"},
        {"id": "2", "line": 3, "document": "d", "position": 1},
    ),
    "conllu": (
        {"a": f"# newdoc id = d\n# sent_id = s1\n{CONLLU}# sent_id = s2\n{CONLLU}"},
        {"id": "s2", "line": 7, "document": "d", "position": 1},
    ),
    "pubtator": (
        {"a": "12|t|Hi\n12|a|to NYC\n12\t6\t9\tNYC\tcity\tD009519\n"},
        {"line": 2, "document": "12", "position": 1, "value": "D009519"},
    ),
    "brat": (
        {"a.ann": "T1\tcity 7 10\tNYC\nN1\tReference T1 Wiki:60\tNew York\n", "a.txt": "Hi\n\nto NYC"},
        {"line": 3, "document": "a.txt", "position": 1, "value": "Wiki:60"},
    ),
    "webanno": ({"a": WEBANNO}, {"id": "s2", "line": 8, "document": "a", "position": 1, "value": "Q60"}),
    "xmi": ({"a": XMI}, {"line": 3, "document": "a", "position": 0, "value": "Q60"}),
    "label studio's predictions": (
        {"a.json": jsonl({"id": 4, "data": {"text": "to NYC", "doc_id": "d"}, "predictions": REGIONS})},
        {"id": "4", "line": 1, "document": "d", "position": 0, "labelled_by": "model"},
    ),
    "label studio's corrections": (
        {"a.json": jsonl({"data": {"text": "to NYC", "labelled_by": "model"}, "annotations": REGIONS})},
        {"line": 1},
    ),
    "prodigy's corrections": (
        {"a": jsonl(NYC | {"answer": "accept", "_input_hash": 9, "meta": {"id": 1, "labelled_by": "model"}})},
        {"id": "1", "line": 1},
    ),
    "a pick that was filled in": (
        {"a": jsonl(NYC | {"labelled_by": "nobody", "split": "test"})},
        {"line": 1, "split": "test"},
    ),
}


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("files", "expected"), CASES.values(), ids=CASES)
def test_a_layout_keeps_its_metadata_and_so_does_the_native_format(write, files, expected):
    for name, content in files.items():
        write(name, content)
    is_document = "a.ann" in files or "|t|" in files.get("a", "")
    corpus = load_as_found(next(iter(files)), ReadOptions(cut_sentences=is_document), seed=0)
    sentence = corpus.splits["all"][-1]
    assert sentence == Sentence("to NYC", (Span(3, 6, "city"),))
    assert known(sentence) == expected
    assert sentence.file in set(files) - {"seq.out", "a.ann"}
    assert astuple(sentence_from_dict(json.loads(json.dumps(sentence_to_dict(sentence))))) == astuple(
        sentence
    )

    copy = read_sentences(write("copy.jsonl", b"".join(native_lines(corpus))))[-1]
    assert known(copy) | {"line": expected["line"]} == expected


def test_metadata_decides_neither_equality_nor_a_checksum():
    plain = Sentence("to NYC", (Span(3, 6, "city"),))
    rich = Sentence("to NYC", (Span(3, 6, "city", "New York"),), id="1", file="a", intent="go")
    assert len({plain, rich}) == len({*plain.spans, *rich.spans}) == 1
    assert corpus_checksum(Corpus("c", {"test": [plain]})) == corpus_checksum(Corpus("c", {"test": [rich]}))


def calls(field):
    return [
        {"text": f"call{call} turn{turn}", "spans": [[0, 4 + len(str(call)), "x"]], field: call}
        for call in range(20)
        for turn in range(3)
    ]


@pytest.mark.parametrize(("field", "group_column"), [("doc_id", None), ("Call", "call"), ("Call", "3")])
def test_splits_and_folds_keep_a_document_whole(write, field, group_column):
    corpus = load_corpus(write("a", jsonl(*calls(field))), reading=ReadOptions(group_column=group_column))
    names = [{each.text.split()[0] for each in split} for split in corpus.splits.values()]
    assert list(map(len, names)) == [16, 2, 2]
    # A corpus that a program builds has its sentences' documents too.
    for each in (corpus, Corpus("mine", corpus.splits)):
        target = EvaluationSplit(each, "train")
        for row, sentence in enumerate(target.sentences):
            learned = target.pool_of(row, trained=True).sentences
            assert sentence.document not in {other.document for other in learned}


def test_documents_are_split_alike_after_conversion_to_jsonl(write):
    path = write("a", "".join(f"d{d} B-X\nof O\n\ns{d} O\n\n-DOCSTART- O\n\n" for d in range(20)))
    copy = write("copy.jsonl", b"".join(native_lines(load_as_found(path, ReadOptions(), seed=0))))
    first, second = load_corpus(path), load_corpus(copy)
    assert (first.splits, first.documents) == (second.splits, second.documents)


def test_a_group_column_that_is_not_there_is_refused(write):
    with pytest.raises(InputError, match="no record has a value in 'cal', which --group-column names"):
        load_corpus(write("a", jsonl(*calls("call"))), reading=ReadOptions(group_column="cal"))


def test_a_group_column_among_token_columns(write):
    path = write("a", "n1 to O\nn1 NYC B-city\n\nn2 hi O\n")
    found = read_sentences(path, ReadOptions(group_column="1"))
    assert [(each.text, each.document) for each in found] == [("to NYC", "n1"), ("hi", "n2")]


def test_a_frames_blank_document_is_none():
    frame = pd.DataFrame({"text": ["to [city : NYC]", "hi"], "doc_id": [3, None]})
    assert [(each.document, each.line) for each in read_sentences(frame)] == [("3", 1), (None, 2)]


def test_cutting_and_renaming_keep_the_metadata(write):
    span = {"start": 11, "end": 14, "label": "city", "value": "New York"}
    write("a", jsonl({"id": "x", "text": "Hello.\n\nTo NYC", "spans": [span], "intent": "go"}))
    last = read_sentences("a", ReadOptions(cut_sentences=True, label_names=("city=place",)))[-1]
    expected = {"id": "x", "line": 1, "document": "a#1", "position": 1, "intent": "go", "value": "New York"}
    assert (last.spans, known(last)) == ((Span(3, 6, "place"),), expected)


def test_a_named_corpus_gives_its_files_without_this_machines_folders():
    assert load_corpus("demo").splits["dev"][1].file == "demo/dev.jsonl"


def test_ids_of_over_64_bits_stay_distinct(write):
    ids = [2**70, 2**70 + 1]
    found = read_sentences(write("a.jsonl", jsonl(*(NYC | {"id": id} for id in ids))))
    assert [each.id for each in found] == list(map(str, ids))


def test_a_bad_line_can_be_skipped_among_lines_with_nan(write):
    line = jsonl(NYC | {"score": float("nan")})
    assert (
        len(read_sentences(write("a", line * 2 + line[:12] + "\n" + line), ReadOptions(skip_bad=True))) == 3
    )
