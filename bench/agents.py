"""Stand-ins for the model APIs behind the clients. Each plays an agent that makes a fixed series of calls."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def tour(results):
    """The next call, given what the agent has been shown so far: a call, a follow-up, an error and a cancel."""

    def shown(name, index):
        return re.search(rf"{name}\W+([\w-]+)", results[index])[1]

    steps = (
        lambda: ("AskCodex", {"prompt": "first"}),
        lambda: ("AskCodex", {"prompt": "second", "sessionId": shown("sessionId", 0)}),
        lambda: ("AskCodex", {"prompt": "third", "sessionId": "my-chat"}),
        lambda: ("AskCodex", {"prompt": "sleep", "waitSeconds": 0}),
        lambda: ("CodexRun", {"runId": shown("runId", 3), "action": "cancel"}),
    )
    return steps[len(results)]() if len(results) < len(steps) else None


def sleeper(results):
    return None if results else ("AskCodex", {"prompt": "sleep"})


class AgentModel(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.results = tour, []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_call(self, results, offered):
        """The tool's name as this client offers it, and the arguments; or None to end the turn."""
        if not any(name.endswith("AskCodex") for name in offered):
            return None
        self.results = [text_of(result) for result in results]
        if call := self.script(self.results):
            return next((name for name in offered if name.endswith(call[0])), f"mcp__ask-codex__{call[0]}"), call[1]
        return None


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def anthropic(model, request):
    blocks = [
        block for message in request["messages"] if isinstance(message["content"], list) for block in message["content"]
    ]
    results = [block["content"] for block in blocks if block["type"] == "tool_result"]
    call = model.next_call(results, [tool["name"] for tool in request.get("tools", [])])
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Over."}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": call[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {
        "id": f"msg_{len(results)}",
        "role": "assistant",
        "content": [],
        "model": request["model"],
        "usage": usage,
    }
    events = (
        {"type": "message_start", "message": message | {"type": "message"}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    )
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def chat_completions(model, request):
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    call = model.next_call(results, [tool["function"]["name"] for tool in request.get("tools", [])])
    delta = {"content": "Over."}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        delta = {"tool_calls": [{"index": 0, "id": f"call_{len(results)}", "type": "function", "function": function}]}
    chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}]}
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"


def gemini(model, request):
    parts = [part for content in request["contents"] for part in content["parts"]]
    results = [json.dumps(part["functionResponse"]["response"]) for part in parts if "functionResponse" in part]
    offered = [one["name"] for tool in request.get("tools", []) for one in tool.get("functionDeclarations", [])]
    call = model.next_call(results, offered)
    part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "Over."}
    reply = {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}
    return f"data: {json.dumps(reply)}\n\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = anthropic if "/messages" in self.path else gemini if "contents" in request else chat_completions
        body = api(self.server, request).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
