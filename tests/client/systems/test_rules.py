"""Word lists, patterns and synonyms: from a file to features, spans, values, the report and the export."""

import json
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slotbench.client import (
    Extractor,
    InputError,
    Model,
    Recipe,
    Rules,
    Sentence,
    Span,
    load_corpus,
    load_study,
    read_rules,
)
from slotbench.client.data import native_record
from slotbench.client.systems import matcher
from slotbench.client.systems.crf.worker import train_in_worker
from slotbench.grammars.words import word_offsets

RULES = r"""
direct = ["order"]
[lists]
city = "cities.txt"
size = ["small", "extra large"]
[patterns]
order = '\bA\d{4}\b'
[synonyms]
"New York" = ["NYC", "the big apple"]
"""
RASA = r"""nlu:
- intent: travel
  examples: |
    - fly to [NYC]{"entity": "city", "role": "to", "value": "New York"}
    - leave [Oslo]{"entity": "city", "role": "from"}
- lookup: city
  examples: |
    - Bergen
- regex: zip
  examples: |
    - \d{5}
- synonym: Oslo
  examples: |
    - Christiania
- lookup: city
  examples: |
    - Bern
"""
RASA_RULES = Rules(
    lists={"city": ["Bergen", "Bern"]}, patterns={"zip": [r"\d{5}"]}, synonyms={"Oslo": ["Christiania"]}
)
BACKTRACKS = Rules(patterns={"slow": "(a|aa)+$"}, direct="slow")


def write(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


def marked(text, rules):
    found = matcher.Matcher(rules).spans(text, rules.names)
    return [(each.label, text[each.start : each.end]) for each in found]


def spans_in(result):
    records = map(json.loads, result.stdout.splitlines())
    return [
        (span["label"], record["text"][span["start"] : span["end"]], span.get("value"))
        for record in records
        for span in record["spans"]
    ]


@pytest.fixture
def rules_file():
    write("mine/cities.txt", "\ufeffOslo\r\n\r\n NYC \r\nNew York\r\n")
    return write("mine/rules.toml", RULES)


@pytest.fixture
def names():
    """Only a list tells the cities from the people. Writes train.jsonl, test.jsonl and rules.toml."""
    seeded = random.Random(0)
    words = ["".join(seeded.choices("abcdefghijklmnop", k=7)) for _ in range(90)]
    sentences = [
        Sentence(f"find {word} now", (Span(5, 12, "city" if at % 2 else "person"),))
        for at, word in enumerate(words)
    ]
    for name, part in {"train": sentences[:40], "dev": sentences[40:50], "test": sentences[50:]}.items():
        write(f"data/{name}.jsonl", "".join(f"{json.dumps(native_record(each))}\n" for each in part))
    write("rules.toml", f"[lists]\ncity = {json.dumps([*words[1::2], 'qqqqqqq'])}")
    return sentences


def test_a_file_alone_labels_text(client, rules_file):
    result = client(
        "extract", "--rules", rules_file, stdin="A1234: EXTRA  large to nyc\nA12345 to New York\n"
    )
    assert spans_in(result) == [
        ("order", "A1234", None),
        ("size", "EXTRA  large", None),
        ("city", "nyc", "New York"),
        ("city", "New York", None),
    ]


@pytest.mark.parametrize(
    ("entry", "text", "found"),
    [
        ("St. Louis", "in st . louis now", ["st . louis"]),
        ("St . Louis", "in St.Louis now", ["St.Louis"]),
        ("Togo", "ready to go", []),
        ("Paris", "a Parisian in Paris", ["Paris"]),
        ("C", "C# or C", ["C"]),
        ("5", "2.5 or 5", ["5"]),
        ("Málaga", "Ma\u0301la\u00adga", ["Ma\u0301la\u00adga"]),
        ("O'Hare", "at O’Hare", ["O’Hare"]),
        ("Straße", "STRASSE", ["STRASSE"]),
        ("東京 都", "私は東京都へ", ["東京都"]),
        (" ", "a b", []),
    ],
)
def test_an_entry_matches_whole_words_however_they_are_written(entry, text, found):
    assert [value for _, value in marked(text, Rules(lists={"x": [" b a ", entry, "z"]}))] == found


def test_the_longest_of_overlapping_matches_is_kept():
    rules = Rules(lists={"city": ["York", "New York"], "paper": "New York Times"}, patterns={"n": r" ?\d* ?"})
    assert marked("New York Times 12 York", rules) == [
        ("paper", "New York Times"),
        ("n", "12"),
        ("city", "York"),
    ]


def test_a_direct_rule_sees_a_long_text_whole():
    rules, text = Rules(patterns={"first": r"^\w+", "quote": '"[^"]*"'}), f'So "{"It rains. " * 90}" Yes.'
    [found] = Extractor(recipe=Recipe(system="rules"), rules=rules).extract(text)
    assert found.spans == (Span(0, 2, "first"), Span(3, 905, "quote"))


PHRASES = st.lists(st.sampled_from(["a", "ab", "b", "-", "é"]), min_size=1, max_size=3).map(" ".join)


@settings(max_examples=40, derandomize=True)
@given(st.dictionaries(st.sampled_from("xy"), st.lists(PHRASES, max_size=8)), st.lists(PHRASES, max_size=4))
def test_the_index_finds_what_trying_every_entry_finds(lists, phrases):
    text = " ".join(phrases)
    words = word_offsets(text)
    expected = {
        Span(start, end, name)
        for start, _ in words
        for _, end in words
        for name in lists
        if text[start:end] in lists[name]
    }
    assert matcher.Matcher(Rules(lists=lists)).matches(text, words) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("Oslo\nBergen\n", r"not valid TOML.*line 1.*\[lists\]"),
        ("[list]\na = ['b']", "'list' is not one of lists"),
        ("lists = 3", "`lists` must be a table"),
        ("[lists]\nzip = [10115]", "`lists.zip` must be a list of strings"),
        ("[lists]\ncity = 'gone.txt'", "gone.txt: cannot be read"),
        ("[lists]", "no lists, patterns or synonyms"),
        ("[patterns]\na = '(b'", r"`\(b` is not a regular expression"),
        ('[patterns]\na = "\\bb"', "backspace"),
        ("[patterns]\na = '((b{999}){999}){999}'", "limit of 100,000 repeats"),
        ("[patterns]\na = 'b'\ndirect = ['a']", "top of the file"),
        ("direct = ['c']\n[patterns]\na = 'b'", "'c', which is neither"),
        ("[synonyms]\na = ['x']\nb = ['X']", "'X' is a synonym of both 'a' and 'b'"),
        ("nlu:\n- regex: a\n  examples: |\n    - b\n    - (c\n", "line 5: The pattern"),
    ],
)
def test_a_bad_file_gets_a_message(client, content, message):
    result = client("extract", "--rules", write("rules", content), stdin="text", exit_code=2)
    assert re.search(message, " ".join(result.stderr.split()))


def test_output_never_replaces_a_file_of_words(client, rules_file):
    flags = "--rules", rules_file, "--out", "mine/cities.txt", "--output", "jsonl"
    client("extract", *flags, stdin="to Oslo", exit_code=2)
    assert len(read_rules(rules_file).lists["city"]) == 3


def test_a_pattern_that_backtracks_is_stopped(monkeypatch):
    monkeypatch.setattr(matcher, "PATTERN_SECONDS", 0.02)
    with pytest.raises(InputError, match=r"`\(a\|aa\)\+\$` of slow was stopped .* backtracks"):
        Extractor(recipe=Recipe(system="rules"), rules=BACKTRACKS).extract("a" * 80 + "!")


def test_so_it_is_in_a_baselines_worker():
    with pytest.raises(InputError, match=r"^The pattern .* backtracks"):
        train_in_worker([Sentence("a" * 80 + "!", (Span(0, 80, "x"),))], BACKTRACKS)


def test_a_rasa_files_own_rules_are_used_without_a_flag(client):
    assert (
        load_corpus(train=Path(write("nlu.yml", RASA)), dev=Path("nlu.yml"), test=Path("nlu.yml")).rules
        == RASA_RULES
    )
    assert read_rules("nlu.yml") == RASA_RULES
    write(
        "nlu.yml",
        RASA.replace("lookup: city", "lookup: city.from") + RASA.removeprefix("nlu:\n").replace("NYC", "NY"),
    )
    flags = "extract", "--data", "nlu.yml", "--system", "rules"
    assert spans_in(client(*flags, stdin="from Bern 12345")) == [("city.from", "Bern", None)]
    assert "needs word lists" in client(*flags, "--rules", "none", stdin="Bern", exit_code=2).stderr


def test_rasas_rules_may_be_in_a_file_of_their_own_or_in_its_json():
    intents, _, rules = RASA.partition("- lookup")
    (
        write("data/nlu.yml", intents + "    - stay\n    - go\n"),
        write("data/lookups.yml", f"nlu:\n- lookup{rules}"),
    )
    assert load_corpus("data").rules == RASA_RULES
    data = {
        "common_examples": [{"text": text, "entities": []} for text in "abc"],
        "lookup_tables": [{"name": "city", "elements": ["Bergen", "Bern"]}],
        "regex_features": [{"name": "zip", "pattern": r"\d{5}"}],
        "entity_synonyms": [{"value": "Oslo", "synonyms": ["Christiania"]}],
    }
    assert load_corpus(write("nlu.json", json.dumps({"rasa_nlu_data": data}))).rules == RASA_RULES


def test_a_study_file_names_its_rules_from_its_own_folder(rules_file):
    [corpus] = load_study(write("mine/study.toml", 'rules = "rules.toml"')).corpora()
    assert corpus.rules.lists["city"] == ("Oslo", "NYC", "New York")


def test_the_report_shows_what_a_list_gains_and_the_run_keeps_it(client, names):
    study = "evaluate", "--data", "data", "--systems", "crf,rules", "--out", "run", "--json"
    report = client(*study, "--rules", "rules.toml").json
    cells = {cell["name"]: cell for cell in report["cells"] + report["floors"]}
    [gain] = report["rule_gains"]
    assert (gain["cell"], gain["without"]) == (cells["crf"]["id"], cells["crf without rules"]["id"])
    assert cells["crf"]["micro_f1"] == 100
    assert gain["gain"] == pytest.approx(100 - cells["crf without rules"]["micro_f1"])
    assert gain["significant"] and gain["ci"][0] > 10
    assert (cells["rules"]["precision"], cells["rules"]["recall"]) == (100, 50)
    assert "What the rules gain" in client("report", "run").stdout

    Path("rules.toml").unlink()
    found = client("extract", "--run", "run", "--export", "crf.json", "-", stdin="find qqqqqqq now")
    exported = client("extract", "--recipe", "crf.json", stdin="find qqqqqqq now")
    assert spans_in(found) == spans_in(exported) == [("city", "qqqqqqq", None)]

    write("rules.toml", "[lists]\ncity = ['zzzzzzz']")
    [again, _] = client(*study, "--rules", "rules.toml", "--baselines", "none").json["cells"]
    assert again["id"] != cells["crf"]["id"] and again["micro_f1"] < 90


def test_an_export_is_trained_again_only_for_other_lists_or_patterns(names):
    Extractor(recipe=Recipe(system="crf"), examples=names, rules=read_rules("rules.toml")).save("crf.json")
    loaded = Extractor.load("crf.json")
    assert loaded.spec.exported
    assert replace(loaded, rules=replace(loaded.rules, synonyms={"a": "b"})).spec.exported
    assert not replace(loaded, rules=Rules()).spec.exported


def test_direct_rules_join_a_models_reply_and_win_where_they_overlap(scripted, rules_file):
    scripted.script = lambda body: "city: NYC\nitem: order A1234\nitem: hat"
    recipe = Recipe(descriptions={"city": "", "item": ""}, shots=0)
    extractor = Extractor(recipe=recipe, rules=read_rules(rules_file), model=Model(url=scripted.url))
    [found] = extractor.extract("small hat, order A1234, to NYC")
    assert [(span.label, found.value(span), span.value) for span in found.spans] == [
        ("item", "hat", None),
        ("order", "A1234", None),
        ("city", "NYC", "New York"),
    ]
    assert extractor.labels == ["city", "item", "order"]


def test_a_models_score_counts_direct_rules_only_for_labels_that_gold_has(evaluate, scripted, client, names):
    scripted.script = lambda body: "None"
    write("rules.toml", f"direct = ['city', 'verb']\n{Path('rules.toml').read_text()}\nverb = ['find']")
    study = "--data", "data", "--formats", "kv"
    report = evaluate(*study, "--rules", "rules.toml").json
    assert (report["cells"][0]["precision"], report["cells"][0]["recall"]) == (100, 50)
    assert any("has no gold verb spans" in note for note in report["notes"])
    asked = len(scripted.asked)
    evaluate(*study)
    assert len(scripted.asked) == asked
    gains = {each["cell"]: each["gain"] for each in client("report", "run", "--json").json["rule_gains"]}
    assert gains[report["cells"][0]["id"]] == pytest.approx(200 / 3)


def valued(text, label, value):
    return Sentence(
        f"{label} {value} {text}",
        (Span(len(f"{label} {value} "), len(f"{label} {value} {text}"), label, value),),
    )


@pytest.mark.parametrize("shots", [0, 1])
def test_values_are_learned_from_the_examples_and_exported(scripted, shots):
    examples = [
        valued("NYC", "city.to", "New York"),
        valued("NYC", "city.from", None),
        valued("Portland", "city.to", "Portland, OR"),
        valued("Portland", "city.to", "Portland, ME"),
        valued("LA", "city.to", "Louisiana"),
    ]
    rules, model = Rules(synonyms={"Los Angeles": "la"}), Model(url=scripted.url)
    extractor = Extractor(recipe=Recipe(shots=shots), examples=examples, rules=rules, model=model)
    extractor.save("saved.json")
    scripted.script = lambda body: "city.from: nyc\ncity.to: Portland\ncity.to: LA"
    for each in (extractor, Extractor.load("saved.json")):
        [found] = each.extract("nyc Portland LA")
        assert [span.value for span in found.spans] == ["New York", None, "Los Angeles"]


def test_a_value_belongs_to_its_label():
    examples = [valued("LA", "city", "Los Angeles"), valued("la", "state", "Louisiana")]
    rules = Rules(patterns={"city": "^LA", "state": "LA$", "note": " LA "}, direct="note")
    [found] = Extractor(recipe=Recipe(system="rules"), examples=examples, rules=rules).extract("LA LA LA")
    assert [span.value for span in found.spans] == ["Los Angeles", None, "Louisiana"]
