"""A scripted server that follows the published Batch API."""

import asyncio
import json
from itertools import count
from typing import ClassVar

import pytest
from aiohttp import web

from slotbench.client.llm import batch_api

QUEUE_FULL = "Enqueued token limit reached for scripted in organization org-1. Limit: {:,} enqueued tokens."


class BatchService:
    """A batch runs when it is polled for the second time. `scripted.script` answers its lines.

    The script may also return EXPIRED, or LOST for a line that is in neither result file.
    """

    LOST = object()
    EXPIRED: ClassVar = {
        "code": "batch_expired",
        "message": "This request could not be executed before it expired.",
    }

    def __init__(self, scripted):
        self.scripted = scripted
        self.files, self.batches, self.lines = {}, {}, {}
        self.ran = []
        self.held, self.ending = False, "completed"
        self.token_limit, self.refuses_at_once = None, False
        self.hook = lambda request, response: response
        self._numbers = count(1)
        scripted.owner = "openai"
        scripted.routes = dict.fromkeys(["files", "batches"], self._handle)

    @property
    def sizes(self):
        """Of the batches that were accepted."""
        return [len(self.lines[id]) for id, batch in self.batches.items() if batch["status"] != "failed"]

    async def _handle(self, request):
        response = self.hook(request, await self._answer(request))
        return await response if asyncio.iscoroutine(response) else response

    async def _answer(self, request):
        match request.method, *request.path.split("/")[2:]:
            case "POST", "files":
                form = await request.post()
                assert (form["purpose"], form["file"].filename[-6:]) == ("batch", ".jsonl")
                id = self._add_file(form["file"].file.read())
                return web.json_response({"id": id, "object": "file", "created_at": 1, "purpose": "batch"})
            case "GET", "files", id, "content" if id in self.files:
                return web.Response(body=self.files[id])
            case "DELETE", "files", id if id in self.files:
                del self.files[id]
                return web.json_response({"id": id, "object": "file", "deleted": True})
            case "POST", "batches":
                return self._create(await request.json())
            case "GET", "batches":
                ids = list(reversed(self.batches))
                ids = ids[ids.index(request.query["after"]) + 1 :] if "after" in request.query else ids
                page = [self.batches[id] for id in ids[:2]]
                return web.json_response({"object": "list", "data": page, "has_more": len(ids) > 2})
            case "GET", "batches", id if id in self.batches:
                self._advance(self.batches[id])
                return web.json_response(self.batches[id])
        return self.scripted.error(404, "No such object")

    def _add_file(self, content):
        self.files[id := f"file-{next(self._numbers)}"] = content
        return id

    def _create(self, asked):
        assert (asked["endpoint"], asked["completion_window"]) == ("/v1/chat/completions", "24h")
        content, id = self.files[asked["input_file_id"]], f"batch_{next(self._numbers)}"
        lines = [json.loads(line) for line in content.splitlines()]
        assert len(lines) <= batch_api.MAX_REQUESTS
        assert len(content) <= batch_api.MAX_BYTES
        assert len({line["custom_id"] for line in lines}) == len(lines)
        assert {(line["method"], line["url"]) for line in lines} == {("POST", asked["endpoint"])}
        batch = asked | {"id": id, "object": "batch", "status": "validating", "created_at": 1}
        running = [id for id, each in self.batches.items() if each["status"] in ("validating", "in_progress")]
        enqueued = 1000 * (len(lines) + sum(len(self.lines[id]) for id in running))
        if self.token_limit and enqueued > self.token_limit:
            error = {"code": "token_limit_exceeded", "message": QUEUE_FULL.format(self.token_limit)}
            if self.refuses_at_once:
                return web.json_response({"error": error}, status=400)
            batch |= {"status": "failed", "errors": {"object": "list", "data": [error]}}
        self.batches[id], self.lines[id] = batch, lines
        return web.json_response(batch)

    def _advance(self, batch):
        if batch["status"] == "validating":
            batch["status"] = "in_progress"
        elif batch["status"] == "in_progress" and not self.held:
            batch["status"] = self.ending
            if self.ending == "failed":
                batch["errors"] = {"data": [{"code": "model_not_found", "message": "Not for batches"}]}
                return
            results = {"output_file_id": [], "error_file_id": []}
            for line in reversed(self.lines[batch["id"]]):
                if result := self._run(line["body"]):
                    succeeded = result["response"] and result["response"]["status_code"] == 200
                    text = json.dumps({"id": "batch_req_1", "custom_id": line["custom_id"]} | result)
                    results["output_file_id" if succeeded else "error_file_id"].append(text + "\n")
            batch |= {name: self._add_file("".join(own).encode()) for name, own in results.items() if own}

    def _run(self, body):
        self.ran.append(body)
        outcome = self.scripted.script(body)
        if outcome is self.LOST:
            return None
        if outcome is self.EXPIRED:
            return {"response": None, "error": self.EXPIRED}
        if not isinstance(outcome, web.Response):
            outcome = self.scripted.completion(outcome or self.scripted.right_answer(body))
        return {"response": {"status_code": outcome.status, "body": json.loads(outcome.body)}, "error": None}


@pytest.fixture
def service(scripted, monkeypatch):
    monkeypatch.setattr("slotbench.client.runs.batches._FIRST_POLL", 0.001)
    monkeypatch.setattr("slotbench.client.llm.batch_api._FIRST_PAUSE", 0.001)
    return BatchService(scripted)
