"""Finding the Codex program."""

import glob
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ask_codex.codex import search_path
from ask_codex.codex.home import codex_home
from ask_codex.codex.variables import is_placeholder
from ask_codex.model.errors import Problem
from ask_codex.model.text import numbers
from ask_codex.system.helper import on_path

INSTALL = "Install it with `npm install -g @openai/codex`, or install ask-codex[codex], or set CODEX_BIN to its path."

# A desktop app's PATH has none of these.
_USUAL_PLACES = (
    "~/.local/bin",
    "~/.nvm/versions/node/*/bin",
    "~/.config/nvm/versions/node/*/bin",
    "~/.local/share/fnm/node-versions/*/installation/bin",
    "~/Library/Application Support/fnm/node-versions/*/installation/bin",
    "~/.local/share/mise/installs/node/*/bin",
    "~/.asdf/installs/nodejs/*/bin",
    "~/.volta/tools/image/packages/@openai/codex/bin",
    "~/.npm-global/bin",
    "~/.bun/bin",
    "~/.local/share/pnpm",
    "~/Library/pnpm",
    "~/.cargo/bin",
    "~/.linuxbrew/bin",
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
    *(
        f"{apps}/{app}.app/Contents/Resources"
        for apps in ("/Applications", "~/Applications")
        for app in ("Codex", "ChatGPT")
    ),
)


@dataclass(frozen=True)
class Binary:
    path: str
    origin: str
    extra_path: tuple[str, ...] = ()

    def environment(self) -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if not is_placeholder(name, value)}
        if self.extra_path:
            env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), *self.extra_path])
        if "PATH" in env:
            env["PATH"] = search_path.guarded(env["PATH"])
        if env.get("CODEX_HOME"):
            env["CODEX_HOME"] = str(codex_home())
        return env


def find() -> Binary:
    if given := os.environ.get("CODEX_BIN", "").strip():
        if found := shutil.which(os.path.expanduser(given)):
            return native(os.path.abspath(found), "CODEX_BIN")
        raise Problem("codex_missing", f"CODEX_BIN is {given}, which is not a program.", f"Correct it. {INSTALL}")
    if found := on_path("codex"):
        return native(found, "PATH")
    if found := in_usual_places("codex"):
        # Its neighbours, node among them, are missing from PATH too.
        return native(found, "a usual install place", (os.path.dirname(found),))
    with suppress(ImportError, FileNotFoundError):
        from codex_cli_bin import bundled_codex_path  # type: ignore[import-untyped]

        return Binary(str(bundled_codex_path()), "the openai-codex-cli-bin package")
    if found := on_path("codex", even_in_workspace=True):
        return native(found, "the project's own folder on PATH")
    raise Problem("codex_missing", "The Codex CLI was not found.", INSTALL)


def in_usual_places(name: str) -> str | None:
    for place in _USUAL_PLACES:
        pattern = place.replace("~", glob.escape(str(Path.home())), 1)
        newest_first = sorted(glob.glob(pattern), key=numbers, reverse=True)
        if newest_first and (found := shutil.which(name, path=os.pathsep.join(newest_first))):
            return found
    return None


def native(path: str, origin: str, extra_path: tuple[str, ...] = ()) -> Binary:
    """Skip npm's launcher, which costs a Node process and hides Codex from signals."""
    launcher = Path(os.path.realpath(path))
    if launcher.name == "codex.js":
        package = launcher.parent.parent
        arm = os.uname().machine in ("arm64", "aarch64")
        platform_package = f"codex-{sys.platform}-{'arm64' if arm else 'x64'}"
        system = "apple-darwin" if sys.platform == "darwin" else "unknown-linux-musl"
        target = f"vendor/{'aarch64' if arm else 'x86_64'}-{system}/bin/codex"
        for holder in (package / "node_modules/@openai" / platform_package, package.parent / platform_package, package):
            if os.access(holder / target, os.X_OK):
                return Binary(str(holder / target), f"{origin}, behind npm's launcher", extra_path)
    return Binary(path, origin, extra_path)
