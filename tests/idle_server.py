"""The least that passes for an MCP server."""

import json
import sys

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "idle", "version": "1"}}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        result = {"initialize": HELLO, "tools/list": {"tools": []}}.get(request["method"])
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)
