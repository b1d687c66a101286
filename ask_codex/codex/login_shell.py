"""Running a script as Codex runs the model's commands. `codex sandbox` alone gives it a barer environment."""

import os
import pwd
import shlex
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from ask_codex.codex.spec import TurnSpec

_AS_CODEX_SETS = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER"), "cat"),
    **dict.fromkeys(("LANG", "LC_ALL", "LC_CTYPE"), "C.UTF-8"),
    "CODEX_CI": "1",
    "NO_COLOR": "1",
    "TERM": "dumb",
    "COLORTERM": "",
}
_START_UP_FILES = {"bash": '"$HOME/.bashrc"', "zsh": '"${ZDOTDIR:-$HOME}/.zshrc"', "sh": '"$ENV"'}
# Prints a list of paths with each one that lies in $2 moved to $3.
_MOVE = r"""_moved() {
    _rest=$1: _out=
    while [ -n "$_rest" ]; do
        _one=${_rest%%:*} _rest=${_rest#*:}
        case $_one/ in "$2"/*) [ "$4" = PATH -a ! -e "$3${_one#"$2"}" ] || _one=$3${_one#"$2"} ;; esac
        _out=$_out:$_one
    done
    printf %s "${_out#:}"
}"""


def argv(script: str, spec: TurnSpec, began: str, moves: Mapping[str, tuple[Path, Path]]) -> list[str]:
    """`began` is printed when the start-up files are done. What they print is dropped.

    `moves` names variables in which a start-up file may have put paths of the first folder, for the second.
    """
    shell = _users_shell()
    start_up = _START_UP_FILES[os.path.basename(shell)]
    # What Codex's config sets beats the start-up files.
    kept = spec.settings.set_variables
    keeping = [f'export _kept_{name}="${name}"' for name in kept]
    steps = [
        f"[ -r {start_up} ] && . {start_up}",
        *_exports(_AS_CODEX_SETS.items()),
        *(f'export {name}="$_kept_{name}"; unset _kept_{name}' for name in kept),
        *_exports(spec.variables.items()),
        *(_moving(name, *folders) for name, folders in moves.items()),
        *(f'export PATH={shlex.quote(str(tools))}:"$PATH"' for tools in _bundled_tools(spec)),
        f"cd {shlex.quote(str(spec.cwd))} || exit",
        f"exec >&3 2>&1 3>&-; set +eu; echo {began}",
        'eval "set --; $_script"',
    ]
    inner = "\n".join(["_script=$1", *([_MOVE] if moves else []), *steps])
    outer = "\n".join([*keeping, 'exec "$@" 3>&1 >/dev/null 2>&1'])
    return ["/bin/sh", "-c", outer, "sh", shell, "-lc", inner, os.path.basename(shell), script]


def _exports(variables: Iterable[tuple[str, str]]) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in variables]


def _moving(name: str, source: Path, target: Path) -> str:
    old, new = shlex.quote(str(source)), shlex.quote(str(target))
    return f'case ${name} in *{old}*) {name}=$(_moved "${name}" {old} {new} {name}) ;; esac'


def _users_shell() -> str:
    with suppress(KeyError):
        own = pwd.getpwuid(os.getuid()).pw_shell
        if os.path.basename(own) in _START_UP_FILES and os.access(own, os.X_OK):
            return own
    return shutil.which("bash", path=os.defpath) or "/bin/sh"


def _bundled_tools(spec: TurnSpec) -> list[Path]:
    """The folder of the `rg` that comes with Codex."""
    folder = Path(os.path.realpath(spec.binary.path)).parent.with_name("codex-path")
    return [folder] if folder.is_dir() else []
