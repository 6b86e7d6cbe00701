"""What annotation tools and published corpora write, with its right reading."""

import json
from pathlib import Path

import polars as pl
import pytest

from slotbench.client.data import ReadOptions
from slotbench.client.data.load import read_predictions
from slotbench.client.errors import InputError

CASES = Path(__file__).parent / "cases"
MIRA, HOLT, OSLO = ("PER", "Mira"), ("PER", "Mira Holt"), ("LOC", "Oslo")
FLY = ("fly to Oslo", [("city", "Oslo")])
FLIES = "Mira flies to Oslo"
RIGHT = {
    "misc.conllu": ([("Mira Holt visits Oslo.", [HOLT, OSLO])], ""),
    "plus.conllup": ([("Mira visits the new town Oslo.", [MIRA, OSLO])], ""),
    "webanno.tsv": (
        [("Mira Holt visits Oslo", [HOLT, OSLO]), ("We met Jon Vik there", [("PER", "Jon Vik")])],
        "",
    ),
    "chinese.bmes": ([("李明住在北京市", [("PER", "李明"), ("LOC", "北京市")])], ""),
    "prodigy_binary.jsonl": ([(FLIES, [OSLO])], "rejected or ignored spans"),
    "argilla.jsonl": ([FLY], "nobody annotated were left out (1, first at line 2)"),
    "entity_is_text.jsonl": ([FLY, ("fly to Rome", [("city", "Rome")])], ""),
    "ls_min_two.json": ([(FLIES, [MIRA, OSLO])], ""),
    "ls_taxonomy.json": ([(FLIES, [MIRA, ("place/city", "Oslo")])], ""),
    "ls_hypertext.json": ([FLY], ""),
    "ls_min_annotators.json": ([(FLIES, [("ORG", "Mira")])], "The annotators disagree on 1"),
    "doccano_crlf.jsonl": ([("Hi\r\nMira is in\r\nOslo now", [MIRA, OSLO])], "CRLF line end as one"),
    "ls_crlf.json": ([("Hi\r\nMira is here", [MIRA])], "CRLF line end as one"),
    "ls.conll": (
        [
            ("Mira visits the Oslo", [("First Name", "Mira"), ("City", "Oslo")]),
            ("Jon left us", [("First Name", "Jon")]),
        ],
        "",
    ),
    "gliner.json": ([("Mira Holt visits Oslo", [("person", "Mira Holt"), ("city", "Oslo")])], "including"),
    "tokenspans.jsonl": (
        [("Mira Holt visits New York", [("person", "Mira Holt"), ("city", "New York")])],
        "excluding their end",
    ),
    "snips.json": ([FLY], ""),
    "pubtator.txt": (
        [
            (
                "Aspirin and fever.\nFever fell.",
                [("Chemical", "Aspirin"), ("Disease", "fever"), ("Disease", "Fever")],
            )
        ],
        "",
    ),
    "annotator.json": ([("fly to Oslo\r", [("CITY", "Oslo")])], "the annotator skipped"),
    "doccano_ids.jsonl": ([("fly to Oslo", [("2", "Oslo")])], "--label-names 2=city"),
}


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def table(*rows):
    return "".join(row.replace(" ", "\t").replace("~", " ") + "\n" for row in rows)


def task(data, *values, **more):
    return jsonl({"data": data, "annotations": [{"result": [{"value": value} for value in values]}], **more})


@pytest.mark.parametrize("name", RIGHT)
def test_the_right_reading_however_the_file_is_saved(read, name):
    expected, note = RIGHT[name]
    assert read(CASES / name) == expected
    assert note in read.notes if note else not read.notes
    content = (CASES / name).read_text("utf-8")
    assert read("data", content.replace("\n", "\r\n").encode("utf-8-sig")) == expected
    assert read("data", "\n" + content.rstrip("\n")) == expected


def test_labels_take_new_names(read):
    assert read(CASES / "doccano_ids.jsonl", label_names=["2=city"]) == [FLY]
    assert not read.notes
    assert read(CASES / "misc.conllu", label_names=["LOC=city"], keep_labels=["city"])[0][1] == FLY[1]


def test_conllu_contractions_and_sparse_keys(read):
    words = ["1-2 Mira's _", "1 Mira NE=B-PER", "2 's _", "3-4 du SpaceAfter=No", "3 de _", "4 le _", "5 . _"]
    rows = ["{} {} _ X _ _ 0 dep _ {}".format(*word.split()) for word in words]
    assert read("a", table(*rows)) == [("Mira's de le.", [MIRA])]
    with pytest.raises(InputError, match="no column and no key of MISC holds tags"):
        read("a", table(*rows).replace("NE=B-PER", "Gloss=Mira"))


def test_conllu_plus_with_two_layers(read):
    content = "# global.columns = FORM X:NE INNER\n" + table("Bank B-ORG *", "Oslo I-ORG B-LOC", "is * *")
    with pytest.raises(InputError, match="--label-column x:ne,inner"):
        read("a", content)
    assert read("a", content, label_column="X:NE,3") == [("Bank Oslo is", [("ORG", "Bank Oslo"), OSLO])]


WEBANNO = table(
    "#FORMAT=WebAnno~TSV~3.3",
    "#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue",
    "#T_SP=webanno.custom.Thing|kind",
    "#T_RL=webanno.custom.Link|BT_webanno.custom.Thing",
    "#Text=🙂~Bank~of",
    "#Text=Oslo-based.",
    "1-1 5-7 🙂 SYM _ _ ",
    r"1-2 8-12 Bank NN big\_org[1]|*[2] _ ",
    r"1-3 13-15 of IN big\_org[1] _ ",
    "1-4 16-26 Oslo-based JJ _ _ ",
    r"1-4.1 16-20 Oslo _ big\_org[1]|LOC[3] 1-2 ",
    "1-5 26-27 . . _ _ ",
)


def test_webanno_stacked_spans_parts_of_tokens_and_other_layers(read):
    spans = [("Thing", "Bank"), ("big_org", "Bank of\nOslo"), OSLO]
    assert read("a", WEBANNO) == [("🙂 Bank of\nOslo-based.", spans)]
    assert read("a", WEBANNO, label_column="POS")[0][1][1] == ("NN", "Bank")
    with pytest.raises(InputError, match=r"Thing has several features: .*--label-column .*Thing.size"):
        read("a", WEBANNO.replace("|kind", "|kind|size"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (jsonl({"tokens": list("去北京T3"), "ner_tags": ["O", "B-X", "I-X", "O", "O"]}), "去北京T3"),
        ("去/O 北/B-X 京/I-X New/O York/O 吧/O", "去北京New York吧"),
        ("去\tO\n \tO\n北\tB-X\n京\tI-X\n", "去 北京"),
        ("我们 O\n去 O\n北京 B-X\n", "我们 去 北京"),
    ],
)
def test_characters_are_joined_without_spaces_and_words_with_them(read, content, expected):
    assert read("a", content) == [(expected, [("X", "北京")])]


@pytest.mark.parametrize("between", [" ", "\t", ","])
def test_a_tag_may_hold_spaces(read, between):
    content = "Mira|B-First Name\nJo|I-First Name\nleft|O\n".replace("|", between)
    assert read("a", content) == [("Mira Jo left", [("First Name", "Mira Jo")])]


def test_label_studio_html_by_xpath(read):
    html = "<h1>Oslo</h1><p>Oslo &amp; 🙂 Oslo, <b>New</b> York</p>"
    places = [
        ("/p[1]/text()[1]", 10, "/p[1]/text()[1]", 14),
        ("/p[1]/b[1]/text()[1]", 0, "/p[1]/text()[2]", 5),
    ]
    keys = ("start", "startOffset", "end", "endOffset")
    values = [dict(zip(keys, place, strict=True), hypertextlabels=["LOC"]) for place in places]
    assert read("a", task({"html": html}, *values)) == [
        ("Oslo\nOslo & 🙂 Oslo, New York", [OSLO, ("LOC", "New York")])
    ]
    with pytest.raises(InputError, match=r"the HTML has no 'Oslo' at the XPath '/div\[1\]'"):
        read("a", task({"html": html}, values[0] | {"start": "/div[1]", "text": "Oslo"}))


def test_label_studio_csv_with_two_controls_and_an_open_task(read, tmp_path):
    (record,) = json.loads((CASES / "ls_min_two.json").read_text())
    row = {name: json.dumps(value) if isinstance(value, list) else value for name, value in record.items()}
    pl.DataFrame([row, {"text": "open", "id": 2}]).write_csv(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv") == [(FLIES, [MIRA, OSLO])]
    assert "tasks without annotations were skipped" in read.notes
    assert read(tmp_path / "a.csv", label_column="places") == [(FLIES, [OSLO])]


@pytest.mark.parametrize("ids", [True, False])
def test_a_file_for_each_annotator_gives_each_text_once(read, write, ids):
    for name, label in {"ann": "city", "bo": "city", "cy": "town", "di": None}.items():
        records = [{"text": FLY[0], "label": [[7, 11, label]] if label else []}, {"text": "hi", "label": []}]
        path = write(
            f"export/{name}.jsonl", jsonl(*({"id": n} | r if ids else r for n, r in enumerate(records)))
        )
    assert read(path.parent) == [FLY, ("hi", [])]
    assert "read once (2)" in read.notes
    assert "disagree on 1 " in read.notes


def test_repeats_by_one_annotator_stay(read):
    record = {"id": 1, "annotator": 1, "text": FLY[0], "label": [[7, 11, "city"]]}
    assert read("a", jsonl(record, record)) == [FLY, FLY]


def test_old_doccano_with_two_users(read):
    spans = [{"label": "city", "start_offset": 7, "end_offset": 11, "user": user} for user in (1, 2)]
    spans.append({"label": "verb", "start_offset": 0, "end_offset": 3, "user": 1})
    assert read("a", jsonl({"id": 1, "text": FLY[0], "annotations": spans})) == [FLY]
    assert "disagree" in read.notes


def test_prodigy_answers_on_single_spans_are_joined(read):
    def answer(start, end, label, answer):
        spans = [{"start": start, "end": end, "label": label}]
        return {"text": FLIES, "_input_hash": 5, "_view_id": "ner", "spans": spans, "answer": answer}

    answers = answer(0, 4, "PER", "accept"), answer(0, 4, "LOC", "reject"), answer(14, 18, "LOC", "accept")
    assert read("a", jsonl(*answers), trust_labels=True) == [(FLIES, [MIRA, OSLO])]


def test_argilla_2_reads_submitted_responses(read, tmp_path):
    spans = [{"label": "city", "start": 7, "end": 11}]
    nested = [
        {"fields": {"text": FLY[0]}, "responses": {"q": [{"value": spans, "user_id": "u"}]}},
        {"fields": {"text": "open"}, "responses": {}},
    ]
    assert read("a", jsonl(*nested)) == [FLY]
    flat = {"text": [FLY[0], "open"], "q.responses": [[spans], [[]]]}
    pl.DataFrame(flat | {"q.responses.status": [["submitted"], ["draft"]]}).write_parquet(tmp_path / "b")
    assert read(tmp_path / "b") == [FLY]
    assert "nobody annotated" in read.notes


def test_a_snips_dataset_is_labelled_by_slot(read):
    chunks = [{"text": "fly to "}, {"text": "Oslo", "entity": "snips/place", "slot_name": "city"}]
    dataset = {"intents": {"go": {"utterances": [{"data": chunks}]}}, "entities": {}, "language": "en"}
    assert read("a", json.dumps(dataset, indent=1)) == [FLY]


def test_token_spans_that_do_not_show_their_end_need_the_flag(read):
    content = jsonl({"tokens": ["to", "New", "York", "City", "now"], "spans": [[1, 3, "city"]]})
    with pytest.raises(InputError, match="--offsets tokens-inclusive"):
        read("a", content)
    assert read("a", content, offsets="tokens")[0][1] == [("city", "New York")]
    assert read("a", content, offsets="tokens-inclusive")[0][1] == [("city", "New York City")]


def test_token_spans_beside_a_text_are_not_taken_for_characters(read):
    record = {"text": FLIES, "tokens": FLIES.split(), "spans": [[0, 1, "PER"], [3, 4, "LOC"]]}
    with pytest.raises(InputError, match="seem to count tokens"):
        read("a", jsonl(record))
    assert read("a", jsonl(record), offsets="tokens") == [(FLIES, [MIRA, OSLO])]
    del record["tokens"]
    assert read("a", jsonl(record), offsets="tokens") == [(FLIES, [MIRA, OSLO])]


def test_crlf_that_the_text_cannot_settle(read):
    content = jsonl({"text": "好\r\n去北京吧", "label": [[3, 5, "X"]]})
    assert read("a", content)[0][1] == [("X", "去北")]
    assert "--offsets crlf-as-one" in read.notes
    assert read("a", content, offsets="crlf-as-one")[0][1] == [("X", "北京")]


def test_crlf_and_emoji_both_counted_as_a_browser_does(read):
    value = {"start": 6, "end": 10, "text": "Oslo", "labels": ["LOC"]}
    assert read("a", task({"text": "🙂\r\n🙂\r\nOslo"}, value))[0][1] == [OSLO]


def test_spacy_docbin(read, tmp_path):
    tokens = pytest.importorskip("spacy.tokens")
    vocab = pytest.importorskip("spacy.vocab").Vocab()
    doc = tokens.Doc(vocab, ["Bank", "Oslo", "!"], [True, False, False], ents=["B-ORG", "I-ORG", "O"])
    failed = tokens.Doc(vocab, ["hi"], user_data={"error": "refused"})
    tokens.DocBin(docs=[doc, failed], store_user_data=True).to_disk(tmp_path / "a.spacy")
    assert read(tmp_path / "a.spacy") == [("Bank Oslo!", [("ORG", "Bank Oslo")])]
    doc.spans["sc"] = [*doc.ents, tokens.Span(doc, 1, 2, "LOC")]
    assert read("b", tokens.DocBin(docs=[doc]).to_bytes())[0][1] == [("ORG", "Bank Oslo"), OSLO]
    doc.spans["sc"].attrs["scores"] = [0.5, None]
    tokens.DocBin(docs=[doc]).to_disk(tmp_path / "a.spacy")
    (entry,), _ = read_predictions(tmp_path / "a.spacy", None, ReadOptions())
    assert entry.confidences == {entry.sentence.spans[0]: 0.5}
    with pytest.raises(InputError, match="not a spaCy DocBin, or cut off"):
        read("b", tokens.DocBin(docs=[doc]).to_bytes()[:40])


def test_annotators_files_joined_into_one_are_known_by_their_ids(read):
    record = {"id": 1, "text": FLY[0], "label": [[7, 11, "city"]]}
    assert read("a", jsonl(record, record | {"label": []})) == [FLY]
    # Here the id is a dialogue's.
    assert read("a", jsonl(record, {"id": 1, "text": "hi", "label": []}, record)) == [FLY, ("hi", []), FLY]


def test_label_studio_spans_go_on_the_text_that_their_tag_shows(read):
    result = [{"to_name": "body", "value": {"start": 7, "end": 11, "labels": ["city"]}}]
    data = {"text": "Some other words", "body": FLY[0]}
    assert read("a", jsonl({"data": data, "annotations": [{"result": result}]})) == [FLY]


def test_a_file_of_characters_stays_one_in_a_sentence_of_digits(read):
    content = "".join(f"{character} O\n" for character in "李明住在北京市。") + "\n2 B-X\n0 I-X\n"
    assert read("a", content)[1] == ("20", [("X", "20")])


def test_plain_tags_among_other_items_of_misc(read):
    rows = ["1 Mira _ X _ _ 0 dep _ SpaceAfter=No|B-PER", "2 ! _ X _ _ 0 dep _ O"]
    assert read("a", table(*rows)) == [("Mira!", [MIRA])]


def test_what_editors_and_dataframes_add(read):
    assert read("a", (CASES / "pubtator.txt").read_text().replace("\n", " \n")) == RIGHT["pubtator.txt"][0]
    assert read("a", jsonl({"text": FLY[0], "label": [[7.0, 11.0, 2.0]]})) == RIGHT["doccano_ids.jsonl"][0]
