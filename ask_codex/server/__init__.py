"""The MCP door. Only this package and the demo import the MCP SDK."""
