"""A bare MCP client on a server's pipes, for what the SDK's client hides: signals, raw messages, exact times."""

import itertools
import json
import subprocess
import threading
from concurrent.futures import Future
from contextlib import suppress

from tests.world import ASK_CODEX


class Wire:
    def __init__(self, world, argv=(ASK_CODEX, "serve"), name="wire", cwd=None):
        pipe = subprocess.PIPE
        self.errors = open(world.root / "server-errors", "ab")  # noqa: SIM115 - closed on exit
        self.process = subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=self.errors, env=world.env, cwd=cwd or world.repo
        )
        self.world = world
        self.messages = []
        self.reading = threading.Event()
        self.reading.set()
        self._ids = itertools.count(1)
        self._pending = {}
        self._lock = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": name, "version": "1"}}
        self.request("initialize", hello).result(60)
        self.send({"method": "notifications/initialized"})
        self.tools = self.request("tools/list", {}).result(60)["tools"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reading.set()
        with suppress(OSError):
            self.process.stdin.close()
        try:
            self.process.wait(10)
        finally:
            self.process.kill()
            self._reader.join(10)
            self.errors.close()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self.reading.wait()
                message = json.loads(line)
                self.messages.append(message)
                if "method" not in message and (future := self._pending.pop(message.get("id"), None)):
                    future.set_result(message.get("result", message))
        while self._pending:
            self._pending.popitem()[1].set_exception(EOFError("the server is gone"))

    def send(self, message):
        with self._lock:
            self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self.process.stdin.flush()

    def request(self, method, params):
        future = Future()
        future.id = next(self._ids)
        self._pending[future.id] = future
        self.send(
            {
                "id": future.id,
                "method": method,
                "params": {**params, "_meta": params.get("_meta", {}) | {"progressToken": future.id}},
            }
        )
        return future

    def start(self, tool, meta=None, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments, "_meta": meta or {}})

    def call(self, tool, meta=None, **arguments):
        return self.start(tool, meta, **arguments).result(300)["structuredContent"]

    def cancel(self, future):
        self.send({"method": "notifications/cancelled", "params": {"requestId": future.id}})

    def progress(self, future):
        notes = (m["params"] for m in list(self.messages) if m.get("method") == "notifications/progress")
        return [note["message"] for note in notes if note["progressToken"] == future.id]
