"""An OpenAI-compatible server on loopback, in a process of its own, with a provider's delays and limits.

It answers in a time that depends only on the prompt, so both sides of a comparison get the same delays. A prompt that
starts with `[300 ms]` takes that long. Any other takes a log-normal time around the median.
"""

import asyncio
import json
import math
import random
import re
import subprocess
import sys
import time
import urllib.request
from collections import Counter, deque
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

EVENT_SECONDS = 0.002  # between the pieces of a streamed reply


@dataclass(frozen=True)
class Provider:
    median: float = 0.0  # seconds
    spread: float = 0.3  # sigma of the delay's logarithm
    capacity: int | None = None  # requests at once; past that it answers 429, or with `queues` makes them wait
    queues: bool = False
    rate: int | None = None  # requests in each `window`; past that it answers 429
    window: float = 2.0
    slides: bool = False  # each request counts for one `window`, instead of until the window ends
    retry_after: int | None = None  # seconds, in the header of a 429

    def delay(self, prompt):
        if asked := re.match(r"\[(\d+) ms\]", prompt):
            return int(asked[1]) / 1000
        return self.median * math.exp(random.Random(prompt).gauss(0, self.spread))

    @contextmanager
    def serving(self):
        """Gives its base URL."""
        command = [sys.executable, "-m", "benchmarks.provider", json.dumps(asdict(self))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
            finally:
                process.kill()


def counts(url):
    """How many requests the server has `answered` and `refused` since it was last asked."""
    with urllib.request.urlopen(f"{url}/counts") as answer:
        return Counter(json.load(answer))


def reply_to(request):
    messages = request["messages"]
    prompt = messages[-1]["content"] or ""
    if request.get("tools") and messages[-1]["role"] == "user":  # one round, with a call of each tool
        names = [tool["function"]["name"] for tool in request["tools"]]
        calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in names]
        return {"content": None, "tool_calls": calls}
    if "Classify this" in prompt:
        amount = re.search(r"refund (\d+)", prompt)
        return {
            "content": json.dumps(
                {"category": "refund" if amount else "other", "amount": int(amount[1]) if amount else 0}
            )
        }
    return {"content": f"An answer to {prompt[:40]}"}


def as_stream(completion):
    """The events of a text reply, a word in each."""
    [choice] = completion["choices"]
    deltas = [{"role": "assistant", "content": word} for word in re.findall(r"\S+\s*", choice["message"]["content"])]
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": completion["usage"]})
    head = {"id": "r", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    return [f"data: {data}\n\n".encode() for data in [*(json.dumps(head | each) for each in chunks), "[DONE]"]]


class Server:
    def __init__(self, provider):
        self.provider, self.counts, self.in_window, self.first_at = provider, Counter(), deque(), 0
        self.places = asyncio.Semaphore(provider.capacity or 10**9)

    async def answer(self, body):
        provider, request = self.provider, json.loads(body)
        if not self.counts:  # each run starts with a whole window
            self.in_window, self.first_at = deque(), time.monotonic()
        self.counts["sent"] += 1
        now = time.monotonic() - self.first_at
        while self.in_window and self.in_window[0] <= now:
            self.in_window.popleft()
        if (self.places.locked() and not provider.queues) or len(self.in_window) >= (provider.rate or math.inf):
            self.counts["refused"] += 1
            return 429, {"error": {"message": "Rate limit reached", "code": "rate_limit_exceeded"}}
        self.in_window.append(provider.window + (now if provider.slides else now - now % provider.window))
        async with self.places:
            if delay := provider.delay(request["messages"][-1]["content"] or ""):
                await asyncio.sleep(delay)
        self.counts["answered"] += 1
        message = {"role": "assistant", **reply_to(request)}
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 10, "total_tokens": len(body) // 4 + 10}
        return 200, {
            "id": "r",
            "object": "chat.completion",
            "created": 0,
            "model": "m",
            "choices": [choice],
            "usage": usage,
        }

    async def stream(self, events, writer):
        length = sum(map(len, events))
        writer.write(f"HTTP/1.1 200 X\r\nContent-Type: text/event-stream\r\nContent-Length: {length}\r\n\r\n".encode())
        for event in events:
            writer.write(event)
            await asyncio.sleep(EVENT_SECONDS)

    async def connection(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                if head.startswith(b"GET"):
                    status, data, self.counts = 200, self.counts, Counter()
                else:
                    length = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
                    status, data = await self.answer(body := await reader.readexactly(length))
                    if status == 200 and json.loads(body).get("stream"):
                        await self.stream(as_stream(data), writer)
                        continue
                content, wait = json.dumps(data).encode(), self.provider.retry_after
                advice = f"Retry-After: {wait}\r\n" if wait and status == 429 else ""
                head = f"HTTP/1.1 {status} X\r\n{advice}Content-Type: application/json\r\n"
                head += f"Content-Length: {len(content)}\r\n\r\n"
                writer.write(head.encode() + content)
        writer.close()


async def main():
    server = await asyncio.start_server(
        Server(Provider(**json.loads(sys.argv[1]))).connection, "127.0.0.1", backlog=4096
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
