import asyncio
import json
import random
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from aiohttp import web
from click.testing import CliRunner

from slotbench.client import Tuning, finetune, load_corpus
from slotbench.client.cli import main
from slotbench.grammars import FORMATS, Mention

CITIES, DAYS = ["Paris", "Rome", "London", "Berlin"], ["Monday", "Friday", "Sunday"]
CONSTRAINT_FIELDS = {
    "sglang": {"regex", "ebnf"},
    "vllm": {"structured_outputs"},
    "llamacpp": {"grammar"},
    "openai": {"response_format"},
}


def mentions_of(sentence):
    return [Mention(span.label, sentence.value(span)) for span in sentence.spans]


@pytest.fixture(autouse=True)
def apart(tmp_path, monkeypatch):
    """No test finds the user's servers or keys, or writes into the checkout."""
    monkeypatch.setenv("SLOTBENCH_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("SLOTBENCH_API_KEY", raising=False)
    monkeypatch.setattr("slotbench.client.llm.sender._FIRST_PAUSE", 0.002)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def quick_default_tagger(monkeypatch):
    """`extract --data` without a system would otherwise train a base-size encoder for minutes."""
    monkeypatch.setattr("slotbench.client.cli.extractor_flags._best_tagger", lambda: "crf")


@pytest.fixture
def corpus_file(scripted):
    """Writes lines such as `fly to [Oslo](city)` as JSONL, and teaches the scripted server their answers."""

    def write(name, lines):
        with Path(name).open("w") as file:
            for line in lines:
                text, spans = "", []
                for before, value, label in re.findall(r"([^[]*)(?:\[(.*?)\]\((.*?)\))?", line):
                    text += before + value
                    spans += [{"start": len(text) - len(value), "end": len(text), "label": label}] * bool(
                        label
                    )
                print(json.dumps({"text": text, "spans": spans}), file=file)
                scripted.gold[text] = [Mention(s["label"], text[s["start"] : s["end"]]) for s in spans]
        return name

    return write


@pytest.fixture
def trips():
    """Easy enough for a model that starts from nothing."""
    seeded = random.Random(0)
    Path("trips").mkdir()
    for split, size in (("train", 60), ("dev", 4), ("test", 20)):
        with Path("trips", f"{split}.txt").open("w") as file:
            for _ in range(size):
                parts = [f"to [city : {seeded.choice(CITIES)}]", f"on [day : {seeded.choice(DAYS)}]"]
                print(
                    seeded.choice(["go", "fly", "ride", "walk"]),
                    *seeded.sample(parts, seeded.randint(1, 2)),
                    file=file,
                )
    return "trips"


@pytest.fixture
def tuned_chat_model(trips, tiny_chat_model, once):
    """The folder of an adapter that has learned `trips`."""

    def train():
        settings = {"epochs": 12, "learning_rate": 0.003, "rank": 16, "device": "cpu"}
        finetune(Tuning(data=trips, model=tiny_chat_model, **settings), "adapter")
        return str(Path("adapter").resolve())

    return once("adapter", train)


@pytest.fixture(scope="session")
def demo():
    return load_corpus("demo")


class Scripted:
    """A server for faults and speed. It knows the demo corpus, and answers in the format that is asked for.

    `script(body)` may return a response, a reply's text, or None for the right answer.
    """

    def __init__(self, gold):
        self.gold = gold
        self.script = lambda body: None
        self.name, self.owner, self.info = "scripted", "sglang", {"weight_version": "one"}
        self.key, self.card = None, {}
        self.routes = {}  # more handlers, by the first part of the path, without /v1
        self.lists_models = self.obeys_grammars = True
        self.received, self.raw, self.headers, self.flushes = [], [], [], 0
        self.in_flight = self.most_in_flight = 0
        self.port, self.tls = 0, None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def asked(self):
        """The bodies received, less the probes."""
        return [body for body in self.received if not self.is_probe(body)]

    @staticmethod
    def is_probe(body):
        return body["messages"][-1]["content"] == "two"

    @staticmethod
    def text_of(body):
        return body["messages"][-1]["content"]

    @staticmethod
    def format_of(body):
        return next(each for each in FORMATS.values() if each.instruction in body["messages"][0]["content"])

    @staticmethod
    def completion(text, ending="stop", **fields):
        usage = {
            "prompt_tokens": 100,
            "completion_tokens": 10,
            "prompt_tokens_details": {"cached_tokens": 40},
        }
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": ending}
        return web.json_response({"choices": [choice], "usage": usage} | fields)

    @staticmethod
    def error(status, message, **headers):
        return web.json_response({"error": {"message": message}}, status=status, headers=headers)

    def right_answer(self, body):
        if "response_format" in body:
            schema = body["response_format"]["json_schema"]["schema"]
            items = [{label: value} for label, value in self.gold.get(self.text_of(body), [])]
            return json.dumps({schema["required"][0]: items})
        format, text = self.format_of(body), self.text_of(body)
        if not format.per_label:
            return format.render(self.gold.get(text, []))
        text, label = re.fullmatch(r"In the sentence, (.*), the (\w+) entities are", text).groups()
        return format.render([each for each in self.gold.get(text, []) if each.label == label])

    def start(self):
        async def start():
            app = web.Application()
            app.router.add_route("*", "/{path:.*}", self._handle)
            self._runner = web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True)
            await self._runner.setup()
            await web.TCPSite(
                self._runner, "127.0.0.1", self.port, backlog=1024, ssl_context=self.tls
            ).start()
            self.port = self._runner.addresses[0][1]

        asyncio.run_coroutine_threadsafe(start(), self._loop).result()

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()

    def close(self):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _handle(self, request):
        offered = request.headers.get("Authorization")
        if self.key and offered != f"Bearer {self.key}":
            return self.error(401, f"Incorrect API key: {offered}")
        if route := self.routes.get(request.path.removeprefix("/v1").split("/")[1]):
            return await route(request)
        match request.path:
            case "/v1/chat/completions":
                self.in_flight += 1
                self.most_in_flight = max(self.most_in_flight, self.in_flight)
                try:
                    return await self._complete(request)
                finally:
                    self.in_flight -= 1
            case "/v1/models" if self.lists_models:
                return web.json_response({"data": [{"id": self.name, "owned_by": self.owner, **self.card}]})
            case "/server_info":
                return web.json_response(self.info | {"api_key": self.key})
            case "/flush_cache":
                self.flushes += 1
                return web.Response(status=400 if self.in_flight else 200)
        return self.error(404, "Not Found")

    async def _complete(self, request):
        body = await request.json()
        self.received.append(body)
        self.raw.append(await request.read())
        self.headers.append(request.headers)
        outcome = self.script(body) if not self.is_probe(body) else self.on_probe(body)
        if asyncio.iscoroutine(outcome):
            outcome = await outcome
        if outcome is ConnectionResetError:
            request.transport.abort()
            return web.Response()
        if isinstance(outcome, web.Response):
            return outcome
        return self.completion(self.right_answer(body) if outcome is None else outcome)

    def on_probe(self, body):
        return "zq7" if self.obeys_grammars and CONSTRAINT_FIELDS[self.owner] & set(body) else "two"


@pytest.fixture
def scripted(demo):
    server = Scripted({each.text: mentions_of(each) for split in demo.splits.values() for each in split})
    server.start()
    yield server
    server.close()


@pytest.fixture
def client():
    """Runs the command line in this process. With --json, the result has `json`."""

    def run(*words, exit_code=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, words)), input=stdin, catch_exceptions=False)
        assert result.exit_code == exit_code, result.stderr
        if "--json" in words and result.stdout:
            result.json = json.loads(result.stdout)
        return result

    return run


@pytest.fixture
def evaluate(client, scripted):
    def run(*words, command="evaluate", **options):
        quick = (
            () if "--baselines" in words else ("--baselines", "copy")
        )  # a CRF would double most tests' time
        return client(command, "--url", scripted.url, "--out", "run", "--json", *quick, *words, **options)

    return run


@pytest.fixture
def client_process():
    """Starts the installed command."""
    started = []

    def start(*words, **pipes):
        command = [Path(sys.executable).with_name("client"), *map(str, words)]
        started.append(subprocess.Popen(command, **{"stdout": subprocess.PIPE} | pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
