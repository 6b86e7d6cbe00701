"""A server with no model: PORT DELAY. /stats tells what it has seen, and forgets it."""

import asyncio
import sys
import time

import orjson
from aiohttp import web

REPLY = {
    "id": "0",
    "object": "chat.completion",
    "created": 0,
    "model": "instant",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "None"}, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
}
PROBE_BYTES = 400


def application(delay: float) -> web.Application:
    reply, visits = orjson.dumps(REPLY), []

    async def complete(request):
        size, arrived = len(await request.read()), time.monotonic()
        if delay:
            await asyncio.sleep(delay)
        if size > PROBE_BYTES:
            visits.append((arrived, time.monotonic(), size))
        return web.Response(body=reply, content_type="application/json")

    async def models(request):
        return web.json_response({"data": [{"id": "instant"}]})

    async def stats(request):
        arrivals, _, sizes = zip(*visits, strict=True)
        # Once the last request has arrived, no client can keep the slots full.
        first, last = min(arrivals), max(arrivals)
        busy = sum(min(left, last) - arrived for arrived, left, _ in visits) / (last - first)
        visits.clear()
        return web.json_response(
            {"requests": len(sizes), "bytes": sum(sizes) // len(sizes), "in_flight": busy}
        )

    app = web.Application()
    app.add_routes(
        [web.post("/v1/chat/completions", complete), web.get("/v1/models", models), web.get("/stats", stats)]
    )
    return app


if __name__ == "__main__":
    port, delay = int(sys.argv[1]), float(sys.argv[2])
    web.run_app(application(delay), host="127.0.0.1", port=port, backlog=1024, access_log=None)
