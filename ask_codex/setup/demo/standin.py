"""A scripted stand-in for the model API, on loopback. It serves the demo, the tests and the benchmark."""

import json
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Json = dict[str, Any]

USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 400},
    "output_tokens": 50,
    "output_tokens_details": {"reasoning_tokens": 20},
    "total_tokens": 1050,
}


@dataclass(frozen=True)
class Reply:
    """One answer of the model API: output items, or an HTTP error."""

    items: tuple[Json, ...] = ()
    status: int = 200
    error: str | Json = ""
    headers: tuple[tuple[str, str], ...] = ()
    complete: bool = True

    def __add__(self, other: "Reply") -> "Reply":
        return Reply(self.items + other.items, headers=self.headers + other.headers)


Step = Reply | Callable[[Json], Reply]


def say(text: str, phase: str | None = None) -> Reply:
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    return Reply((message | ({"phase": phase} if phase else {}),))


def think(text: str) -> Reply:
    return Reply(({"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]},))


def shell(command: str, wait_ms: int = 30_000) -> Reply:
    arguments = json.dumps({"cmd": command, "yield_time_ms": wait_ms})
    return Reply(({"type": "function_call", "name": "exec_command", "arguments": arguments},))


def patch(body: str) -> Reply:
    text = f"*** Begin Patch\n{body}\n*** End Patch"
    return Reply(({"type": "custom_tool_call", "name": "apply_patch", "input": text},))


def code(javascript: str) -> Reply:
    """A code-mode call, which is how current models use their tools."""
    return Reply(({"type": "custom_tool_call", "name": "exec", "input": javascript},))


def spawn(name: str, task: str, history: str = "none") -> Reply:
    """Start a sub-agent, which plays the script whose cue is in its task."""
    return _collaborate("spawn_agent", task_name=name, message=task, fork_turns=history)


def wait_for_agents() -> Reply:
    return _collaborate("wait_agent", timeout_ms=60_000)


def _collaborate(tool: str, **arguments: object) -> Reply:
    call = {"type": "function_call", "namespace": "collaboration", "name": tool, "arguments": json.dumps(arguments)}
    return Reply((call,))


def _is_task(item: Json) -> bool:
    return item.get("role") == "user" or (item.get("type") == "agent_message" and "NEW_TASK" in str(item))


def user_text(request: Json) -> str:
    """The newest thing that the user, or a sub-agent's parent, said in a model request."""
    message = next(filter(_is_task, reversed(request["input"])))
    return "".join(part.get("text") or part.get("encrypted_content", "") for part in message["content"])


def tool_outputs(request: Json) -> list[Any]:
    """What the tools answered since the user last spoke."""
    outputs: list[Any] = []
    for item in request["input"]:
        if _is_task(item):
            outputs.clear()
        elif item.get("type", "").endswith("_call_output"):
            outputs.append(item["output"])
    return outputs


class StandIn(ThreadingHTTPServer):
    """Plays the script whose cue is in the prompt, one step for each tool call so far, and then says "ok"."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, *, record: bool = True) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests: list[Json] = []
        self.record = record
        self._scripts: dict[str, tuple[Step, ...]] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def on(self, cue: str, *steps: Step) -> None:
        self._scripts[cue] = steps

    def reply_to(self, request: Json) -> Reply:
        if self.record:
            self.requests.append(request)
        prompt = user_text(request)
        steps = next((steps for cue, steps in reversed(list(self._scripts.items())) if cue in prompt), ())
        position = len(tool_outputs(request))
        step = steps[position] if position < len(steps) else say("ok")
        return step if isinstance(step, Reply) else step(request)

    def codex_config(self, retries: int = 0) -> str:
        """A config.toml that aims Codex here and keeps it from calling anything else."""
        return (
            'model_provider = "standin"\n'
            "[model_providers.standin]\n"
            'name = "standin"\n'
            f'base_url = "http://127.0.0.1:{self.server_port}/v1"\n'
            'wire_api = "responses"\n'
            f"request_max_retries = 0\nstream_max_retries = {retries}\n"
            "[analytics]\nenabled = false\n"
            "[features]\nplugins = false\napps = false\n"
        )

    def handle_error(self, *_: object) -> None:
        """A stopped Codex hangs up mid-reply, which is no fault."""


class _Handler(BaseHTTPRequestHandler):
    server: StandIn
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        reply = self.server.reply_to(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        failed = reply.status != 200
        error = {"message": reply.error} if isinstance(reply.error, str) else reply.error
        body = (json.dumps({"error": error}) if failed else _events(reply)).encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", "application/json" if failed else "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        for name, value in reply.headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def _events(reply: Reply) -> str:
    response = {"id": f"resp_{uuid.uuid4().hex}"}
    events: list[Json] = [{"type": "response.created", "response": response}]
    for item in reply.items:
        key = "call_id" if item["type"] in ("function_call", "custom_tool_call") else "id"
        events.append({"type": "response.output_item.done", "item": {key: f"id_{uuid.uuid4().hex}"} | item})
    if reply.complete:
        events.append({"type": "response.completed", "response": response | {"usage": USAGE}})
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
