"""The tests that lie inside a source file."""

import re
from collections.abc import Callable, Iterator
from functools import partial

_DOCTEST = r"""(?m)^[ \t]*+>>> .*(?:\n[ \t]*+(?!>>>|"{3}|'{3})\S.*)*"""
_RUST_TEST = r"#\[(\w+::)*(rs)?test\b"


def _blocks(opening: str, text: str) -> Iterator[str]:
    """Formatters close a block at the indentation at which it opened, which spares parsing the language."""
    block: list[str] = []
    depth = None
    for line in text.splitlines():
        code = line.strip()
        indentation = len(line) - len(line.lstrip())
        block.append(code)
        if depth is None and re.match(opening, code):
            depth = indentation
        if depth is not None and indentation <= depth and code.endswith("}"):
            yield "".join(block)
            block = []
            depth = None
        elif depth is None and not code.startswith("#["):
            # The attributes above a test are part of it, since one of them can skip it.
            block = []


def _rust(text: str) -> Iterator[str]:
    yield from _blocks(_RUST_TEST, text)
    # These decide whether a module's tests are built at all.
    yield from (line for line in text.splitlines() if "#[cfg(" in line and re.search(r"\btest\b", line))


def _doctests(text: str) -> Iterator[str]:
    yield from re.findall(_DOCTEST, text)


_READERS: dict[str, Callable[[str], Iterator[str]]] = {
    "rs": _rust,
    "py": _doctests,
    "zig": partial(_blocks, r"test\b"),
    **dict.fromkeys(("js", "jsx", "mjs", "ts", "tsx", "mts"), partial(_blocks, r"if \(import\.meta\.vitest\)")),
}


def may_be_in(name: str) -> bool:
    return name.rpartition(".")[2] in _READERS


def found_in(name: str, text: str) -> set[str]:
    """Each without its spacing, which a formatter may change."""
    return {"".join(test.split()) for test in _READERS[name.rpartition(".")[2]](text)}
