import asyncio
import json
import subprocess
import sys
from datetime import date
from pathlib import Path
from unittest.mock import ANY

import openpyxl
import polars as pl
import pytest

from slotbench.client import Extractor, InputError, Model, Recipe, Span, read_sentences
from slotbench.client.data.windows import windows_of
from slotbench.client.extraction import streaming
from slotbench.grammars import Mention

CALL, WALK = "Call Ana Rodríguez", "Can I walk to the Eiffel Tower in 20 minutes?"
BY_MODEL = {"labelled_by": "model"}
ANA = [{"start": 5, "end": 18, "label": "person"}]


def test_a_run_gives_its_selected_recipe_its_server_and_all_its_sentences(evaluate, client, scripted):
    scripted.script = lambda body: "oops" if scripted.format_of(body).name == "kv" else None
    evaluate("--formats", "kv,xml", "--limit", 20, command="select")
    scripted.received.clear()
    result = client("extract", "--run", "run", stdin=CALL)
    assert json.loads(result.stdout) == {"text": CALL, "spans": ANA, **BY_MODEL, "teacher_saw": ANY}
    assert "xml free (as selected" in result.stderr
    [body] = scripted.asked
    assert body["messages"][-3]["content"] == CALL  # a test sentence is now an example too


def test_a_cell_chosen_on_test_is_said_to_be(evaluate, client):
    evaluate("--limit", 5)
    assert "chosen on test" in client("extract", "--run", "run", stdin=CALL).stderr
    evaluate("--limit", 5, "--split", "dev")
    assert "on demo dev" in client("extract", "--run", "run", stdin=CALL).stderr


def test_a_run_with_several_corpora_needs_to_be_told_which(evaluate, client):
    Path("other.jsonl").write_text(client("data", "demo", "--split", "train", "--jsonl").stdout)
    evaluate("--limit", 2, "--data", "demo", "other.jsonl")
    assert "give --data: demo, other" in client("extract", "--run", "run", stdin=CALL, exit_code=2).stderr
    assert json.loads(client("extract", "--run", "run", "--data", "demo", stdin=CALL).stdout)["spans"] == ANA


def test_an_exported_file_asks_just_as_its_run_does(evaluate, client, scripted):
    evaluate("--limit", 5, "--formats", "xml", "--retrieval", "cover", "--shots", 3)
    client("extract", "--run", "run", "--export", "extractor.json", "-", stdin="Ring Bob")
    from_run = scripted.asked[-1]
    Path("run").rename("gone")
    scripted.received.clear()
    client("extract", "--recipe", "extractor.json", stdin="Ring Bob")
    assert scripted.asked == [from_run]
    [found] = Extractor.load("extractor.json").extract([CALL])
    assert [(span.label, found.value(span)) for span in found.spans] == [("person", "Ana Rodríguez")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", f'{{"ID": "7", "text": "{CALL}"}}\n\n'),
        ("a.json", f'[\n {{"ID": "7",\n  "Text": "{CALL}"}}\n]'),
        ("a.csv", f"ID,text\n7,{CALL}\n"),
        ("a.csv", f'\ufeffMy export\r\nID;TEXT;\r\n;;\r\n7;"{CALL}";\r\n'),
        ("a.tsv", f"ID\ttext\n7\t{CALL}"),
        ("-", f"ID,text\n7,{CALL}\n"),
        ("-", f'\n{{"ID": "7", "text": "{CALL}"}}\n'),
    ],
)
def test_files_as_people_save_them(extract, name, content):
    Path(name).write_bytes(content.encode())
    assert extract(name, stdin=content).records == [{"ID": "7", "text": CALL, "spans": ANA, **BY_MODEL}]


def test_a_workbook(extract):
    book = openpyxl.Workbook()
    for row in (["n", "Review"], [7, CALL]):
        book.active.append(row)
    book.save("a.xlsx")
    [record] = extract("a.xlsx", "--text-column", "review").records
    assert record == {"n": "7", "Review": CALL, "text": CALL, "spans": ANA, **BY_MODEL}


def test_parquet(extract):
    pl.DataFrame({"day": [date(2024, 3, 1)], "stars": [float("nan")], "Text": [CALL]}).write_parquet(
        "a.parquet"
    )
    assert extract("a.parquet").records == [
        {"day": "2024-03-01", "stars": None, "text": CALL, "spans": ANA, **BY_MODEL}
    ]
    Path("cut.parquet").write_bytes(Path("a.parquet").read_bytes()[:-9])
    assert "cut off" in extract("cut.parquet", exit_code=2).stderr


def test_each_text_file_of_a_folder_is_one_document(extract):
    Path("in/.git").mkdir(parents=True)
    Path("in/b").mkdir()
    assert "holds no .txt" in extract("in", exit_code=2).stderr
    files = {"b/two.TXT": "one\r\ntwo", "a.txt": f"\ufeff{CALL}", "logo.png": "\0", ".git/x.txt": "no"}
    for name, content in files.items():
        Path("in", name).write_bytes(content.encode())
    result = extract("in")
    assert result.records == [
        {"file": "a.txt", "text": CALL, "spans": ANA, **BY_MODEL},
        {"file": "b/two.TXT", "text": "one\r\ntwo", "spans": [], **BY_MODEL},
    ]
    assert "of other kinds, such as logo.png" in result.stderr


def test_no_field_is_lost(extract):
    record = {"id": 2**70, "text": CALL, "spans": ["old"], "meta": {"cut": "\ud83d"}}
    found, empty = extract(stdin=json.dumps(record) + '\n{"id": 2, "text": null}').records
    assert found == record | {"spans": ANA, **BY_MODEL, "input_spans": ["old"]}
    assert empty == {"id": 2, "text": "", "spans": [], **BY_MODEL}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": "cut', "a.jsonl, line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"body": "b"}', "line 2: no field is named text"),
        ("a.jsonl", '{"text": 5}', "line 1: the field 'text' holds 5"),
        ("a.jsonl", '{"text": "\\ud83d"}', "line 1: the text holds half"),
        ("a.csv", "id,review\n1,fine\n", "among ['id', 'review']. Give --text-column"),
        ("a.csv", "x,text,x\n1,fine,2\n", "line 1: 2 columns are named 'x'"),
        ("a.csv", "id,text\n1,Paris, Texas\n", "line 2: 3 cells"),
        ("a.txt", " \n", "there is no text"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_sent(extract, scripted, name, content, message):
    Path(name).write_text(content)
    assert message in extract(name, exit_code=2).stderr
    assert not scripted.received


def test_a_pipe_keeps_what_came_before_its_bad_line(extract):
    result = extract(stdin=f'{{"text": "{CALL}"}}\n{{"te', exit_code=2)
    assert result.records == [{"text": CALL, "spans": ANA, **BY_MODEL}]
    assert "standard input, line 2" in result.stderr


def test_offsets_are_exact_and_what_has_no_place_is_kept_apart(extract, scripted):
    text = "İİ ß from Paris to Paris"
    mentions = [("from", "Paris"), ("to", "paris"), ("place", "Atlantis"), ("colour", "ß")]
    scripted.gold[text] = [Mention(*each) for each in mentions]
    [record] = extract(stdin=text).records
    assert record["spans"] == [
        {"start": 10, "end": 15, "label": "from"},
        {"start": 19, "end": 24, "label": "to"},
    ]
    assert record["unplaced"] == [{"label": "place", "value": "Atlantis"}, {"label": "colour", "value": "ß"}]


def test_a_long_document_keeps_its_own_offsets(extract, scripted):
    text = f"  {WALK}  {CALL}\r\n\r\n" * 20
    [record] = extract(stdin=json.dumps({"text": text})).records
    values = [text[span["start"] : span["end"]] for span in record["spans"]]
    assert values == ["Eiffel Tower", "20 minutes", "Ana Rodríguez"] * 20
    assert len(scripted.asked) == len({window for _, window in windows_of(text, 300)})


@pytest.mark.parametrize("text", ["word " * 500, "字" * 2000, "One. Two! " * 99, " " * 900 + "x"])
def test_pieces_are_short_and_leave_nothing_out(text):
    pieces = list(windows_of(text, 100))
    assert all(text[start:].startswith(piece) and len(piece) <= 200 for start, piece in pieces)
    covered = {at for start, piece in pieces for at in range(start, start + len(piece))}
    assert all(at in covered or each.isspace() for at, each in enumerate(text))


def test_refused_and_cut_replies_are_marked(extract, scripted):
    cut = scripted.completion('[{"person": "Ana Rodríguez"}, {"place": "Ca', "length")
    scripted.script = lambda body: cut if scripted.text_of(body) == CALL else scripted.error(400, "too long")
    assert extract(stdin=f"{CALL}\n{WALK}").records == [
        {"text": CALL, "spans": ANA, **BY_MODEL, "truncated": True},
        {"text": WALK, "spans": [], **BY_MODEL, "error": "too long"},
    ]


def test_order_is_kept_and_little_is_read_ahead_of_a_slow_reply(scripted, monkeypatch):
    monkeypatch.setattr(streaming, "_MAX_WAITING", 100)
    scripted.script = lambda body: asyncio.sleep(0.5 * (scripted.text_of(body) == "0"))
    read, found, leads = [], [], []

    def on_extraction(extraction):
        found.append(extraction.text)
        leads.append(len(read) - len(found))

    texts = (read.append(str(number)) or str(number) for number in range(1500))
    asyncio.run(Extractor.zero_shot(["person"], Model(url=scripted.url)).stream(texts, on_extraction))
    assert found == read
    assert max(leads) < 400


def test_a_text_that_always_fails_blocks_nothing_and_is_tried_again(extract, scripted):
    def errors():
        return {
            (record := json.loads(line))["text"]: record.get("error")
            for line in Path("a.jsonl").read_text().splitlines()
        }

    Path("a.txt").write_text("\n".join(texts := list(map(str, range(30)))))
    faults = dict.fromkeys(texts[10:20], (500, "broken")) | {"3": (403, "no")}
    scripted.script = lambda body: (fault := faults.get(scripted.text_of(body))) and scripted.error(*fault)
    assert "resumes" in extract("a.txt", "--out", "a.jsonl", "--retries", 2, exit_code=1).stderr
    assert list(errors().items()) == list(
        (dict.fromkeys(texts) | dict.fromkeys(faults, "HTTP 500: broken") | {"3": "no"}).items()
    )
    scripted.received.clear()
    scripted.script = lambda body: None
    extract("a.txt", "--out", "a.jsonl")
    assert sorted(map(scripted.text_of, scripted.asked)) == texts[10:20]
    assert errors() == dict.fromkeys(texts) | {"3": "no"}


def test_a_killed_job_leaves_no_file_and_two_may_share_a_cache(extract, client_process, scripted, eventually):
    Path("a.txt").write_text(f"{CALL}\n{WALK}")
    scripted.script = lambda body: asyncio.sleep(100) if len(scripted.asked) == 1 else None
    first = client_process(
        "extract", "a.txt", "--url", scripted.url, "--labels", "labels.txt", "--out", "a.jsonl"
    )
    eventually(lambda: len(scripted.asked) == 2)
    assert extract("a.txt").records[0]["spans"] == ANA
    first.kill()
    first.wait()
    assert not list(Path().glob("*a.jsonl*"))


def test_an_export_holds_no_secret_of_the_url(client):
    url = "http://me:password1@127.0.0.1:9/v1?key=password2&api-version=1"
    output = client("extract", "--data", "demo", "--url", url, "--export", "a.json").output
    assert "password" not in output + Path("a.json").read_text().partition('"examples"')[0] + repr(
        Model(url=url)
    )
    assert Extractor.load("a.json").model.url == "http://127.0.0.1:9/v1?api-version=1"


def test_an_unknown_suffix_is_not_taken_for_jsonl(extract):
    assert "Give --output" in extract("--out", "a.xlsx", stdin=CALL, exit_code=2).stderr


def test_a_line_is_answered_while_the_pipe_is_still_open(extract, client_process, scripted):
    process = client_process(
        "extract", "--url", scripted.url, "--labels", "labels.txt", stdin=subprocess.PIPE
    )
    process.stdin.write(f"{CALL}\n".encode())
    process.stdin.flush()
    assert json.loads(process.stdout.readline())["spans"] == ANA
    process.stdin.close()
    assert process.wait(30) == 0


def test_a_failure_while_the_pipe_is_still_open_is_one_message(extract, client_process, scripted):
    scripted.script = lambda body: scripted.error(402, "no credit")
    process = client_process("extract", "--url", scripted.url, "--labels", "labels.txt", stdin=-1, stderr=-1)
    process.stdin.write(f"{CALL}\n".encode())
    process.stdin.flush()
    assert process.wait(30) == 1
    assert process.stderr.read().decode().endswith("is spent: no credit\n")


def test_conll_reads_back(extract):
    extract("--out", "a.conll", stdin=f'{{"id": "a\\nb", "text": "{WALK}"}}\n{{"text": "{CALL}"}}')
    found = [[(span.label, each.value(span)) for span in each.spans] for each in read_sentences("a.conll")]
    assert found == [[("place", "Eiffel Tower"), ("duration", "20 minutes")], [("person", "Ana Rodríguez")]]
    assert Path("a.conll").read_text().startswith("# id = a b\n# labelled_by = model\nCan\tO\n")


def test_html_keeps_text_as_text(extract, scripted):
    text = "see <script>alert(1)</script> now"
    scripted.gold[text] = [Mention("place", "<script>alert"), Mention("to", "alert"), Mention("to", "<img>")]
    page = extract("--output", "html", stdin=json.dumps({"text": text, "<i>": "<u>"})).stdout
    assert not any(tag in page for tag in ("<script", "<img", "<i>", "<u>"))
    assert "&lt;script&gt;</mark>" in page
    assert page.partition("<main>")[2].count("</bdi>") == 2
    assert "also gave “&lt;img&gt;” as to" in page


def test_from_python_with_examples_of_ones_own(scripted, demo):
    extractor = Extractor(recipe=Recipe(), examples=demo.splits["train"], model=Model(url=scripted.url))
    assert [each.spans for each in extractor.extract([CALL, ""])] == [(Span(5, 18, "person"),), ()]
    with pytest.raises(InputError, match="must be a string"):
        extractor.extract([None])


def test_when_every_text_fails_the_same_command_sends_them_again(extract, scripted):
    scripted.script = lambda body: "oops"
    assert "No text got an answer" in extract(stdin=f"{CALL}\n{WALK}", exit_code=1).stderr
    scripted.script = lambda body: None
    assert extract(stdin=f"{CALL}\n{WALK}").records[0]["spans"] == ANA
    scripted.script = lambda body: "oops"
    extractor = Extractor.zero_shot(["person"], Model(url=scripted.url))
    assert extractor.extract(CALL, cache="replies")[0].error
    scripted.script = lambda body: None
    assert extractor.extract(CALL, cache="replies")[0].spans


def test_failed_texts_among_others_are_sent_again_when_asked(extract, scripted):
    def errors(*words):
        return [bool(each.get("error")) for each in extract(*words, stdin=f"{CALL}\nodd\nlong").records]

    scripted.script = lambda body: {"odd": "oops", "long": scripted.error(400, "no")}.get(
        scripted.text_of(body)
    )
    assert errors() == errors() == [False, True, True]
    scripted.script = lambda body: None
    assert errors("--resend-rejected") == [False] * 3


def test_one_text_is_not_called_texts(extract):
    assert "Labelling: 1 text in" in extract(stdin=CALL).stderr


def test_ctrl_c_during_start_up_prints_no_traceback():
    code = """
import sys
class Interrupt:
    def find_spec(self, name, *_):
        if name == "click":
            raise KeyboardInterrupt
sys.meta_path.insert(0, Interrupt())
import slotbench.client.cli
"""
    stopped = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (stopped.returncode, stopped.stderr) == (1, "Stopped.\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's device that is always full")
def test_a_full_disk_is_named(extract):
    assert (
        "No space left on device. Free space" in extract("--out", "/dev/full", stdin=CALL, exit_code=1).stderr
    )
