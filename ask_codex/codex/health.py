"""Whether Codex can work here: its sign-in and its sandbox."""

from ask_codex.codex import failures
from ask_codex.codex.binary import Binary
from ask_codex.codex.configuration import Provider
from ask_codex.codex.overrides import overrides
from ask_codex.codex.rpc import without_values
from ask_codex.model.errors import Problem
from ask_codex.model.text import one_line
from ask_codex.system import platform
from ask_codex.system.helper import capture

_SECONDS = 10


def sign_in(binary: Binary, provider: Provider) -> str:
    """In words, what `codex exec` would sign in with."""
    env = binary.environment()
    if provider.key_variable and not env.get(provider.key_variable):
        message = f"The provider {provider.name} needs the variable {provider.key_variable}, which is not set."
        raise Problem("auth", message, "Export it.")
    if provider.key_variable or not provider.needs_openai_login:
        return f"the custom provider {provider.name}"
    if env.get("CODEX_API_KEY"):
        return "an API key in CODEX_API_KEY"
    if (status := capture([binary.path, "login", "status"], seconds=_SECONDS, env=env)).code == 0:
        return "a ChatGPT account" if b"ChatGPT" in status.out + status.err else "a stored credential"
    if env.get("OPENAI_API_KEY"):
        fix = "Export the key as CODEX_API_KEY, or store it: `printenv OPENAI_API_KEY | codex login --with-api-key`."
        raise Problem("auth", "Only OPENAI_API_KEY is set, which `codex exec` ignores.", fix)
    raise Problem("auth", "Codex is not signed in.", "Run `codex login`, or export CODEX_API_KEY.")


def require_sandbox(binary: Binary) -> None:
    argv = [binary.path, "sandbox", *overrides({"default_permissions": ":read-only"}), "--", "true"]
    done = capture(argv, seconds=_SECONDS, env=binary.environment())
    if done.code:
        said = one_line(without_values(done.err.decode(errors="replace")).strip().rpartition("\n")[2], 200)
        raise Problem("sandbox", f"The sandbox cannot start: {said}", failures.of_sandbox(said, platform.current).fix)
