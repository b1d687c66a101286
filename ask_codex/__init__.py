"""Delegate tasks to OpenAI's Codex CLI, and learn what really happened."""

__version__ = "0.1.0"
