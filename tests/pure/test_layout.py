"""Rules about the source itself, which no import can show."""

import ast
import re
from collections import Counter
from pathlib import Path

import ask_codex
from ask_codex.model.arguments import Ask, RunQuery

TREES = {path: ast.parse(path.read_text()) for path in Path(ask_codex.__file__).parent.rglob("*.py")}


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_no_two_modules_or_types_share_a_name():
    assert repeated(path.name for path in TREES) == ["__init__.py"]
    assert repeated(node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)) == []


def test_no_problem_speaks_in_the_words_of_one_door():
    """Only a name in backticks, or a Call, is put into the CLI's words."""
    names = [name for name in (*Ask.names(), *RunQuery.names()) if not name.islower()]
    bare = re.compile(rf"(?<!`)\b({'|'.join(names)}|AskCodex|Codex(Run|Sessions|Review|Settings))\b")
    spoken = []
    for node in (node for tree in TREES.values() for node in ast.walk(tree)):
        is_fix = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) in ("fix", "message")
        is_problem = isinstance(node, ast.Call) and ast.unparse(node.func) == "Problem"
        parts = [node.value] if is_fix else node.args[1:3] if is_problem else []
        spoken += [one.value for part in parts for one in ast.walk(part) if isinstance(one, ast.Constant)]
    assert len(spoken) > 200 and [text for text in spoken if bare.search(str(text))] == []
