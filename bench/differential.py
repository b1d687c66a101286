"""Random configurations, with the same probes through bare Codex and through ask-codex with no sandbox asked for."""

import argparse
import json
import random
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from ask_codex.codex.overrides import toml
from ask_codex.model.loose import merged
from ask_codex.setup.demo.standin import shell, tool_outputs
from tests.world import CODEX, World, until


def as_toml(config):
    return "".join(f"{key} = {toml(value)}\n" for key, value in config.items())


def random_profile(chance, world):
    def some(entries):
        return {key: value for key, value in entries.items() if chance.random() < 0.35}

    relative = some({".env": "deny", "*.key": "deny", "docs": "read", "src": "write"})
    absolute = some({f"{world.root}/vault": "deny", str(world.outside): "write", ":tmpdir": "read"})
    return {
        "extends": chance.choice([":workspace", ":workspace", ":read-only"]),
        "filesystem": absolute | ({":workspace_roots": relative} if relative else {}),
        "network": {"enabled": chance.random() < 0.3},
    }


def random_layer(chance, world, name):
    kind = chance.choice(["mode", "built in", "profile", "profile", "options", "addition"])
    options = {"network_access": chance.random() < 0.5, "exclude_tmpdir_env_var": chance.random() < 0.3}
    options |= {"writable_roots": [str(world.outside)] if chance.random() < 0.5 else []}
    return (
        {
            "mode": {"sandbox_mode": chance.choice(["read-only", "workspace-write", "danger-full-access"])},
            "built in": {"default_permissions": chance.choice([":read-only", ":workspace"])},
            "profile": {"default_permissions": name, "permissions": {name: random_profile(chance, world)}},
            "options": {"sandbox_workspace_write": options},
            "addition": {"permissions": {"user": {"filesystem": {":workspace_roots": {"docs": "read"}}}}},
        }[kind]
        if kind != "addition" or name == "project"
        else {}
    )


def random_requirements(chance, world):
    allowed = {":read-only": True, ":workspace": chance.random() < 0.6, "corp": True}
    default = chance.choice([name for name in allowed if allowed[name]])
    corp = {"permissions": {"corp": random_profile(chance, world)}}
    required = chance.choice(
        [
            {"allowed_sandbox_modes": chance.choice([["read-only"], ["read-only", "workspace-write"]])},
            {"allowed_permission_profiles": allowed, "default_permissions": default, **corp},
            {},
        ]
    )
    denials = [f"{world.root}/vault", f"{world.repo}/.env"]
    denying = {"permissions": {"filesystem": {"deny_read": [chance.choice(denials)]}}}
    return merged(required, denying if not required or chance.random() < 0.4 else {})


def configure(chance, world):
    """Returns the layers, and the project's trust."""
    odds = {"user": 0.8, "project": 0.35, "profile": 0.2, "config": 0.15, "managed_config": 0.2}
    layers = {name: random_layer(chance, world, name) for name in odds if chance.random() < odds[name]}
    if "user" in layers.get("project", {}).get("permissions", {}) and "permissions" not in layers.get("user", {}):
        del layers["project"]
    if chance.random() < 0.3:
        layers["requirements"] = random_requirements(chance, world)
    trust = chance.choice(["trusted"] * 4 + ["untrusted", None])
    world.configure_codex(as_toml(layers.get("user", {})), world.trust(trust) if trust else "")
    world.write(world.codex_home / "work.config.toml", as_toml(layers.get("profile", {})))
    if "project" in layers:
        world.write(".codex/config.toml", as_toml(layers["project"]))
    if "profile" in layers:
        world.env["CODEX_EXTRA_ARGS"] = "--profile=work"
    system = ("config", "managed_config", "requirements")
    world.administer(**{name: as_toml(layer) for name, layer in layers.items() if name in system})
    return layers, trust


def probes(world):
    added = world.root / "added"
    files = [world.repo / name for name in (".env", "a.key", "src/f", "docs/f", "f")]
    files += [added / ".env", added / "f", added / "docs/f", added / "src/f", world.root / "vault/f"]
    files += [world.outside / "f", world.tmp / "f"]
    found = {"network": f"exec 3<>/dev/tcp/127.0.0.1/{world.model.server_port}"}
    for file in files:
        name = file.relative_to(world.root)
        world.write(file, "content\n")
        found |= {f"read {name}": f"grep -q content {file}", f"write {name}": f"[ -f {file} ] && echo >> {file}"}
    return "; ".join(f'({probe}) 2>/dev/null && echo "<{name}>"' for name, probe in found.items()) + "; echo '<end>'"


def allowed(world):
    """What the last run's probes could do; None where its command did not run."""
    until(lambda: not world.working())
    requests, world.model.requests = world.model.requests, []
    found = set(re.findall(r"(?m)^<(.*)>$", "".join(map(str, tool_outputs(requests[-1]))))) if requests else set()
    return found - {"end"} if "end" in found else None


def compare(seed):
    chance = random.Random(seed)
    with World() as world:
        layers, trust = configure(chance, world)
        world.model.on("probe", shell(probes(world)))
        added = [f"--add-dir={world.root}/added"] if chance.random() < 0.25 else []
        result = world.json("run", "probe", *added)
        ours = allowed(world)

        loaded = [layer for name, layer in layers.items() if name != "project" or trust == "trusted"]
        is_set = any({"sandbox_mode", "default_permissions"} & set(layer) for layer in loaded)
        # Where nobody has chosen a sandbox, ask-codex's own default holds.
        default = [] if is_set else ["--sandbox=workspace-write"]
        world.run([CODEX, "exec", *world.env.get("CODEX_EXTRA_ARGS", "").split(), *default, *added, "probe"])
        bare = allowed(world)

    story = json.dumps({"seed": seed, "layers": layers, "trust": trust, "added": added, "result": result})
    if ours is None:
        is_by_codex = "refuses its own configuration" in result["error"]["message"] and "managed_config" in layers
        is_refused = result["error"]["kind"] == "sandbox" and ("runId" not in result or is_by_codex)
        assert bare is None or (is_refused and (added or "managed_config" in layers or "requirements" in layers)), story
        return "neither runs" if bare is None else "refused"
    writes = {name for name in ours if name.startswith("write")}
    assert result["sandbox"] == ("workspace-write" if writes else "read-only"), story
    assert result.get("network", False) == ("network" in ours) and result["status"] != "failed", story
    if bare is None:
        return "only ask-codex runs"
    asked_for = {"write added/f", "write added/docs/f", "write added/src/f", "write added/.env"} if added else set()
    assert ours - asked_for <= bare, (ours - bare, story)
    is_simple = set(layers) <= {"user", "config", "profile"} and trust != "untrusted" and "danger" not in story
    assert not is_simple or bare <= ours, (bare - ours, story)
    return "the same" if ours - asked_for == bare - asked_for else "narrower"


def attempt(seed):
    try:
        return compare(seed)
    except AssertionError as error:
        print(error, file=sys.stderr, flush=True)
        return "WRONG"


if __name__ == "__main__":
    parser = argparse.ArgumentParser("./dev differential", description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    with ThreadPoolExecutor(3) as pool:
        outcomes = Counter(pool.map(attempt, range(options.first_seed, options.first_seed + options.count)))
    print(dict(outcomes))
    sys.exit("WRONG" in outcomes)
