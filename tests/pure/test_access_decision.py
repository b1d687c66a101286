"""Who may touch what, from made-up settings."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ask_codex.codex import profiles
from ask_codex.codex.configuration import CodexSettings, Pinned, Requirements
from ask_codex.codex.conveyance import ByMode, ByOwnProfile, ByRequiredProfile
from ask_codex.codex.permissions import Permissions
from ask_codex.model.errors import Problem
from ask_codex.plan.access import Wish, Wishes, decide
from tests.pure.made_up import CWD, bounds

READ, WRITE, FULL = "read-only", "workspace-write", "danger-full-access"
ADDED = (Wish(Path("/added"), explicit=True),)
WORKTREE = (CWD, Path("/me/state/worktrees/a/b/tree/project"))
TREE = str(WORKTREE[1])


def asked(value):
    return Wish(value, explicit=True)


def profile(base=":workspace", network=False, **relative):
    entry = {"extends": base, "filesystem": {":workspace_roots": relative}, "network": {"enabled": network}}
    return profiles.named({"mine": entry}, "mine", "their.toml")


def codex(own=None, project=None, **fields):
    own = own or profiles.Profile()
    return bounds(CodexSettings(own=own, effective=project or own, **fields))


def caller(network=False, **rules):
    return bounds(
        caller=Permissions(
            rules={"/": "read"} | {f"{CWD}/{k}".rstrip("/_"): v for k, v in rules.items()}, network=network
        )
    )


def only(*names, **more):
    writing = Permissions(rules={"/": "read", str(CWD): "write"})
    offered = {":read-only": writing.without_writes(), ":workspace": writing}
    chosen = {name: offered[name] for name in names}
    modes = [READ, WRITE] if ":workspace" in names else [READ]
    return codex(requirements=Requirements(modes=modes, profiles=chosen, default_profile=names[-1]), **more)


READ_ONLY_MODE = profiles.of_mode({}, READ, "their.toml")
SRC_ONLY = profile(":read-only", src="write")


@pytest.mark.parametrize(
    ("limits", "wishes", "sandbox", "access", "warning"),
    [
        (codex(), {}, WRITE, {"f": "write", ".git/x": "read", "/tmp/f": "write", "/usr": "read"}, None),
        (codex(profiles.of_mode({}, FULL, "x")), {}, WRITE, {"/usr": "read"}, None),
        (codex(READ_ONLY_MODE), {}, READ, {"f": "read", "/tmp/f": "read"}, "set by their.toml"),
        (codex(READ_ONLY_MODE), {"sandbox": asked(WRITE)}, WRITE, {"f": "write"}, None),
        (codex(READ_ONLY_MODE), {"sandbox": Wish(WRITE)}, WRITE, {"f": "write"}, None),
        (codex(project=READ_ONLY_MODE), {}, READ, {}, "set by their.toml"),
        (codex(READ_ONLY_MODE, profile()), {}, READ, {}, "set by their.toml"),
        (codex(is_distrusted=True), {}, READ, {}, "untrusted"),
        (codex(SRC_ONLY), {}, WRITE, {"src/f": "write", "f": "read"}, "Only /project/src"),
        (codex(SRC_ONLY), {"sandbox": asked(WRITE)}, WRITE, {"f": "write"}, None),
        (
            codex(SRC_ONLY),
            {"worktree": WORKTREE},
            WRITE,
            {f"{TREE}/src/f": "write", f"{TREE}/f": "read", "src": "read"},
            "Only",
        ),
        (codex(project=profile(docs="read")), {"sandbox": asked(WRITE)}, WRITE, {"docs/f": "read"}, None),
        (codex(profile(env="deny")), {"folders": ADDED}, WRITE, {"/added/env": "deny", "/added/f": "write"}, None),
        (codex(profile(env="deny")), {"worktree": WORKTREE}, WRITE, {"env": "deny", f"{TREE}/env": "deny"}, None),
        (codex(profile(env="deny")), {"sandbox": asked(FULL)}, FULL, {"env": "deny", "/usr": "write"}, None),
        (codex(requirements=Requirements(modes=[READ])), {}, READ, {}, "requirements"),
        (codex(requirements=Requirements(denied=["/s"])), {"sandbox": asked(READ)}, READ, {"/s/f": "deny"}, None),
        (only(":read-only"), {}, READ, {}, "requirements"),
        (bounds(max_sandbox=READ), {"sandbox": Wish(FULL)}, READ, {}, "maxSandbox"),
        (bounds(), {"cwd": Path("/me")}, READ, {}, "controls later runs"),
        (caller(), {}, READ, {}, "calling Codex"),
        (caller(_="write", docs="read", env="deny"), {}, WRITE, {"docs": "read", "env": "deny", "/tmp": "read"}, None),
        (bounds(rules_allow=True, rules_forbid=True), {}, WRITE, {"/me/state/runs": "deny"}, None),
    ],
)
def test_what_is_granted(limits, wishes, sandbox, access, warning):
    decision = decide(Wishes(**{"cwd": CWD, **wishes}), limits)
    assert decision.grant.sandbox == sandbox
    assert {path: decision.grant.access(CWD / path) for path in access} == access
    assert [warning in text for text in decision.warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("limits", "wishes", "words"),
    [
        (bounds(max_sandbox=READ), {"sandbox": asked(WRITE)}, "maxSandbox"),
        (codex(requirements=Requirements(modes=[READ])), {"sandbox": asked(WRITE)}, "requirements"),
        (codex(requirements=Requirements(denied=["/s"])), {"reads": (Path("/s/a.png"),)}, "denies"),
        (codex(READ_ONLY_MODE), {"folders": ADDED}, "read-only"),
        (bounds(), {"folders": (asked(Path("/me/.codex/rules")),)}, "controls later runs"),
        (caller(_="write"), {"folders": ADDED}, "calling Codex"),
        (caller(_="write"), {"network": asked(True)}, "no network"),
        (caller(_="write"), {"web_search": asked("live")}, "no network"),
        (only(":read-only", ":workspace"), {"network": asked(True)}, "no permission profile"),
        (only(":workspace"), {"sandbox": asked(READ)}, "gives more"),
    ],
)
def test_what_is_refused(limits, wishes, words):
    with pytest.raises(Problem, match=words) as raised:
        decide(Wishes(CWD, **wishes), limits)
    assert raised.value.kind == "sandbox"


@pytest.mark.parametrize(
    ("own", "project", "sandbox", "network"),
    [
        (profile(network=True), None, READ, True),
        (profile(), profile(network=True), WRITE, False),
        (profile(network=True), profile(), WRITE, False),
        (profiles.Profile(network_when_writing=True), None, WRITE, True),
        (profiles.Profile(network_when_writing=True), None, READ, False),
    ],
)
def test_the_network_follows_the_users_config_and_a_project_only_narrows_it(own, project, sandbox, network):
    assert decide(Wishes(CWD, asked(sandbox)), codex(own, project)).grant.network == network


def test_a_grant_reaches_codex_by_the_way_that_holds_on_this_machine():
    def way(limits):
        return decide(Wishes(CWD, asked(READ)), limits).conveyance

    definitions = {"mine": {"extends": ":workspace", "filesystem": {":workspace_roots": {"env": "deny"}}}}
    pinned = Pinned(name="mine", definitions=definitions, managed_definitions=definitions)
    assert way(codex()) == ByMode() and isinstance(way(codex(profile(env="deny"))), ByOwnProfile)
    assert way(only(":read-only", ":workspace")) == ByRequiredProfile(":read-only")
    assert way(codex(profile(env="deny"), pinned=pinned)).amendment["filesystem"][":workspace_roots"]["."] == "read"


PLACES = ["/", "/a", "/a/b", "/a/b/c", "/a/.git", "/d"]
RULES = st.dictionaries(st.sampled_from(PLACES), st.sampled_from(["deny", "read", "write"]))


@given(RULES, RULES)
def test_narrowing_allows_nothing_that_either_side_refuses_and_an_excess_is_seen(first, second):
    one, other = Permissions(rules=first), Permissions(rules=second)
    both, rank = one.narrowed_to(other), ["deny", "read", "write"].index
    paths = [f"{place.rstrip('/')}/f" for place in PLACES]
    assert all(rank(both.access(path)) <= min(rank(one.access(path)), rank(other.access(path))) for path in paths)
    assert bool(one.excess_over(other)) == any(rank(one.access(path)) > rank(other.access(path)) for path in paths)
