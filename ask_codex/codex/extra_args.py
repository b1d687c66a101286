"""CODEX_EXTRA_ARGS: flags for every run, which may not set what a call sets."""

import os
import re
import shlex
from dataclasses import dataclass, field

from ask_codex.model.errors import Problem

_SANDBOX = "`sandbox` or the defaultSandbox setting"
_MODEL = "`model` or the defaultModel setting"
_OURS_TO_SET = {
    **dict.fromkeys(("-s", "--sandbox", "--full-auto", "--yolo", "--approve-for-me", "--not-so-yolo"), _SANDBOX),
    **dict.fromkeys(("--dangerously-bypass-approvals-and-sandbox", "-a", "--ask-for-approval"), _SANDBOX),
    **dict.fromkeys(("sandbox_mode", "default_permissions", "permissions", "approval_policy"), _SANDBOX),
    **dict.fromkeys(("-m", "--model", "model"), _MODEL),
    **dict.fromkeys(("-C", "--cd", "--cloud", "--remote"), "`cwd`"),
    "model_reasoning_effort": "`reasoningEffort` or the defaultReasoning setting",
    "sandbox_workspace_write": "`network`, `addDirs` or the defaultNetwork setting",
    "--add-dir": "`addDirs`",
    "--worktree": "`worktree`",
    "--output-schema": "`outputSchema`",
}


@dataclass
class ExtraArgs:
    words: list[str] = field(default_factory=list)
    profile: str | None = None
    config_words: list[str] = field(default_factory=list)  # those that any Codex command takes

    @property
    def ignores_user_config(self) -> bool:
        return "--ignore-user-config" in self.words

    @property
    def profile_words(self) -> list[str]:
        return [f"--profile={self.profile}"] if self.profile else []


def read() -> ExtraArgs:
    try:
        extra = ExtraArgs(shlex.split(os.environ.get("CODEX_EXTRA_ARGS", "")))
    except ValueError as error:
        raise Problem("config", f"CODEX_EXTRA_ARGS cannot be split: {error}.", "Correct its quoting.") from None
    for word, following in zip(extra.words, [*extra.words[1:], ""], strict=False):
        if word.startswith("--"):
            flag, _, value = word.partition("=")
        elif word.startswith("-"):
            flag, value = word[:2], word[2:].removeprefix("=")
        else:
            continue
        if flag in ("-c", "--config"):
            extra.config_words += ["-c", value or following]
            flag = re.split(r"[.=]", value or following)[0].strip(" \"'")
        elif flag in ("--enable", "--disable"):
            extra.config_words += [flag, value or following]
        elif flag in ("-p", "--profile"):
            extra.profile = value or following
        if flag in _OURS_TO_SET:
            raise Problem("config", f"CODEX_EXTRA_ARGS may not set {flag}.", f"Remove it; use {_OURS_TO_SET[flag]}.")
    return extra
