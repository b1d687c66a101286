"""Node follows a linked package to where it really lies, and would load the real workspace's code from there."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ask_codex.model.loose import table
from ask_codex.system import paths
from ask_codex.system.disk import names_in

_STORES = (".pnpm", ".bun")
# For what no package.json declares, such as a plugin that is loaded by its name.
_REDIRECT = r"""const fs = require("fs");
const Module = require("module");
const { fileURLToPath, pathToFileURL } = require("url");
const [origin, tree] = ROOTS;

function moved(file) {
  if (typeof file !== "string" || !file.startsWith(origin + "/")) return file;
  if (/\/(node_modules|\.git)\//.test(file.slice(origin.length))) return file;
  const copy = tree + file.slice(origin.length);
  return fs.existsSync(copy) ? fs.realpathSync(copy) : copy;
}

function redirected(found) {
  if (!found.url.startsWith("file:")) return found;
  const file = fileURLToPath(found.url);
  return moved(file) === file ? found : { ...found, url: pathToFileURL(moved(file)).href };
}

// Test runners and bundlers resolve modules themselves, and then read them.
for (const [holder, name] of [[fs, "readFileSync"], [fs, "readFile"], [fs.promises, "readFile"]]) {
  const read = holder[name];
  holder[name] = (file, ...rest) => read(moved(file), ...rest);
}
Module.syncBuiltinESMExports();

const resolveFilename = Module._resolveFilename;
Module._resolveFilename = function (...given) {
  return moved(resolveFilename.apply(this, given));
};
exports.resolve = async (specifier, context, next) => redirected(await next(specifier, context));
if (Module.registerHooks) {
  Module.registerHooks({ resolve: (specifier, context, next) => redirected(next(specifier, context)) });
} else if (Module.register && require("worker_threads").isMainThread) {
  Module.register(pathToFileURL(__filename));
}
"""


def redirect_script(origin: Path, tree: Path) -> str:
    """For Node to load first. It turns each module of the real workspace into the worktree's."""
    return _REDIRECT.replace("ROOTS", json.dumps([str(origin), str(tree)]))


def _packages(node_modules: str) -> Iterator[tuple[str, str]]:
    """Each one's name and path."""
    for name in names_in(Path(node_modules)):
        inner = [f"{name}/{one}" for one in names_in(Path(node_modules, name))] if name[0] == "@" else [name]
        yield from ((one, f"{node_modules}/{one}") for one in inner if one[0] != ".")


def loading_the_workspace(node_modules: str, root: Path) -> set[str]:
    """The packages that depend on one of the workspace's, however indirectly. Test runners resolve these themselves."""
    holders = [node_modules, *(f"{node_modules}/{store}/node_modules" for store in _STORES)]
    links = [(name, path) for holder in holders for name, path in _packages(holder) if os.path.islink(path)]
    leaving = [(name, paths.real(path)) for name, path in links if "node_modules/" not in os.readlink(path)]
    wanted = {name for name, target in leaving if paths.inside(target, root)}
    needs = dict(_needs(node_modules)) if wanted else {}
    found: set[str] = set()
    while more := {package for package, needed in needs.items() if package[1] not in found and needed & wanted}:
        wanted |= {name for name, _ in more}
        found |= {path for _, path in more}
    return found


def _needs(node_modules: str) -> Iterator[tuple[tuple[str, str], set[str]]]:
    for name, path in _packages(node_modules):
        if not os.path.islink(path):
            with suppress(OSError, ValueError):
                manifest = table(json.loads(Path(path, "package.json").read_bytes()))
                kinds = ("dependencies", "peerDependencies", "optionalDependencies")
                yield (name, path), {needed for kind in kinds for needed in table(manifest, kind)}
    # In a store, each package has a folder of its own, with links to what it needs beside it.
    for store in _STORES:
        for unit in set(names_in(Path(node_modules, store))) - {"node_modules"}:
            inside = dict(_packages(f"{node_modules}/{store}/{unit}/node_modules"))
            for name in (name for name, path in inside.items() if not os.path.islink(path)):
                yield (name, f"{node_modules}/{store}/{unit}"), set(inside) - {name}
