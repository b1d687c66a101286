import os
from pathlib import Path

import pytest

from ask_codex.plan.protected import Protected
from ask_codex.system import identity


@pytest.mark.parametrize(
    ("rule", "path", "expected"),
    [
        ("/a/b", "/a/b/c", True),
        ("/a/b", "/a/bc", False),
        ("/a/*.key", "/a/x.key", True),
        ("/a/*.key", "/a/b/x.key", False),
        ("/a/*.key", "/a/xkey", False),
        ("/a/**/*.key", "/a/x.key", True),
        ("/a/**/*.key", "/a/b/c/x.key/inner", True),
        ("/a/.env*", "/a/.env.local", True),
        ("/a/*.[pk]e?", "/a/x.pem", True),
        ("/a/*x*y", "/a/x/y", False),
        ("/a/[id]", "/a/[id]/page", True),
    ],
)
def test_a_rule_covers_a_path(rule, path, expected):
    assert identity.covers(rule, path) == expected


@pytest.mark.parametrize("ignores_case", [True, False])
def test_other_letter_case_counts_only_where_the_file_system_ignores_it(tmp_path, monkeypatch, ignores_case):
    (tmp_path / "home/.codex").mkdir(parents=True)
    true_names = {str(path).lower() for path in tmp_path.rglob("*")}
    exact = {str(path) for path in tmp_path.rglob("*")}
    monkeypatch.setattr(os.path, "lexists", lambda path: path.lower() in true_names if ignores_case else path in exact)
    home = tmp_path / "home"
    protected = Protected(f"{home}/state", f"{home}/.codex")
    verdicts = [
        identity.is_denied(home / ".ENV", [f"{home}/.env"]),
        identity.is_denied(home / "new/A.KEY", [f"{home}/**/*.key"]),
        identity.is_denied(home / "CAFE\u0301", [f"{home}/café"]),
        bool(protected.exposed_by(home / ".CODEX/rules")),
        bool(protected.exposed_by(Path(tmp_path, "HOME"))),
    ]
    assert verdicts == [ignores_case] * 5
