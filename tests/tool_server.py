"""The least that passes for an MCP server. Given a folder, it offers tools, and notes there each that is called."""

import json
import sys
from pathlib import Path

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "idle", "version": "1"}}
HINTS = {
    "look": {"readOnlyHint": True},
    "broken": {"readOnlyHint": True},
    "write": {"readOnlyHint": False, "destructiveHint": False, "openWorldHint": False},
    "destroy": {"destructiveHint": True},
}
TOOLS = [{"name": name, "inputSchema": {"type": "object"}, "annotations": hints} for name, hints in HINTS.items()]

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = {"initialize": HELLO, "tools/list": {"tools": TOOLS if sys.argv[1:] else []}}.get(request["method"])
        if request["method"] == "tools/call":
            Path(sys.argv[1], request["params"]["name"]).touch()
            result = {"content": [{"type": "text", "text": "ok"}], "isError": request["params"]["name"] == "broken"}
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
