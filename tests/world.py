"""A throwaway home, repository and stand-in model, with the real Codex. The benchmark and stress run use it too."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from codex_cli_bin import bundled_codex_path

from ask_codex.codex import binary
from ask_codex.setup.demo.standin import StandIn

ASK_CODEX = str(Path(sys.executable).with_name("ask-codex"))
CODEX = binary.native(os.environ.get("TEST_CODEX") or str(bundled_codex_path()), "the tests").path


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


class World:
    tool_server = Path(__file__).with_name("tool_server.py")

    def __init__(self, record=True):
        # Not under /tmp, which the sandbox may write to.
        self.root = Path(tempfile.mkdtemp(prefix="world-", dir="/var/tmp")).resolve()
        self.home, self.repo, self.outside, self.tmp = (self.root / name for name in ("home", "repo", "outside", "tmp"))
        self.codex_home = self.home / ".codex"
        self.store = self.home / ".local/state/ask-codex"
        self.settings_file = self.home / ".config/ask-codex/config.json"
        for folder in (self.codex_home, self.repo, self.outside, self.tmp):
            folder.mkdir(parents=True)
        self.model = StandIn(record=record).__enter__()
        self.env = {
            "HOME": str(self.home),
            "PATH": os.environ.get("TEST_PATH", "/usr/bin:/bin"),
            "LANG": "C.UTF-8",
            "TMPDIR": str(self.tmp),
            "CODEX_BIN": CODEX,
            "PYTHONPYCACHEPREFIX": str(Path(__file__).parent.parent / ".cache/bytecode"),
            # Whatever would leave the machine ends at the stand-in, which refuses it.
            "HTTPS_PROXY": f"http://127.0.0.1:{self.model.server_port}",
        }
        self._launcher = []
        self.configure_codex()
        self.write(self.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n[gc]\nauto = 0\n")
        self.git("init", "-q", "-b", "main")
        self.commit({"a.txt": "one\ntwo\nthree\n", "b.txt": "bee\n"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in self.processes():
            with suppress(OSError):
                os.kill(pid, 9)
        self.model.__exit__()
        shutil.rmtree(self.root, ignore_errors=True)

    def configure_codex(self, top="", tables="", retries=0):
        (self.codex_home / "config.toml").write_text(f"{top}\n{self.model.codex_config(retries)}{tables}\n")

    def configure(self, **settings):
        self.write(self.settings_file, json.dumps(settings))

    def administer(self, **files):
        """Give each command from now on an /etc/codex of its own, with these TOML files."""
        shutil.rmtree(self.root / "etc", ignore_errors=True)
        for name, text in files.items():
            self.write(self.root / f"etc/codex/{name}.toml", text)
        mount = f'mount -t overlay overlay -o lowerdir={self.root}/etc:/etc /etc && exec "$@"'
        self._launcher = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh"] if files else []

    def trust(self, level="trusted"):
        return f'[projects."{self.repo}"]\ntrust_level = "{level}"\n'

    def write(self, name, content, mode=None):
        path = self.repo / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if mode:
            path.chmod(mode)
        return path

    def read(self, name):
        return (self.repo / name).read_text()

    def git(self, *words, cwd=None):
        done = subprocess.run(["git", *words], cwd=cwd or self.repo, env=self.env, capture_output=True, check=True)
        return done.stdout.decode()

    def commit(self, files):
        for name, content in files.items():
            self.write(name, content)
        self.git("add", "-A")
        self.git("commit", "-qm", "A change", "--allow-empty")

    def run(self, argv, stdin="", cwd=None):
        options = {"cwd": cwd or self.repo, "env": self.env, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run([*self._launcher, *argv], input=stdin, **options)

    def cli(self, *words, stdin="", cwd=None):
        done = self.run([ASK_CODEX, *map(str, words)], stdin, cwd)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self.cli(*words, "--json", **options).stdout)

    def codex(self, prompt, *flags, cwd=None):
        """A session that someone else started. Returns its events."""
        done = self.run([CODEX, "exec", "--json", "--skip-git-repo-check", *flags, "-"], prompt, cwd)
        assert done.returncode == 0, done.stderr + done.stdout
        return [json.loads(line) for line in done.stdout.split("\n") if line]

    def wrap_codex(self, script):
        """Put a shell script before the real Codex, which it knows as $CODEX."""
        self.env["CODEX_BIN"] = str(self.write(self.root / "wrapped", f"#!/bin/sh\nCODEX={CODEX}\n{script}\n", 0o755))

    def without_user_namespaces(self):
        limit = "echo 0 > /proc/sys/user/max_user_namespaces"
        self.wrap_codex(f"""exec unshare -Ur sh -c '{limit}; exec "$0" "$@"' $CODEX "$@" """)

    def fake_codex(self, *lines, first="", then=""):
        """For faults that the real Codex cannot be made to show."""
        text = "".join(f"{line if isinstance(line, str) else json.dumps(line, ensure_ascii=False)}\n" for line in lines)
        events = self.write(self.root / "events", text)
        self.wrap_codex(
            f'[ "$1" = exec ] && [ "$2" != --help ] || exec $CODEX "$@"\ncat >/dev/null\n{first}\ncat {events}\n{then}'
        )

    def idle_mcp_server(self):
        """A config.toml entry for a server that starts at once and offers nothing."""
        return f'[mcp_servers.idle]\ncommand = "{sys.executable}"\nargs = ["-IS", "{self.tool_server}"]\n'

    def mcp_server_with_tools(self):
        """The same, named `tools`. Each tool that is called leaves a file of its name in `outside`."""
        entry = self.idle_mcp_server().replace(".idle", ".tools").replace('"]\n', f'", "{self.outside}"]\n')
        return f"{entry}required = true\n"

    def install_plugin(self, files):
        """Returns the folder that Codex installed it in."""
        market = self.root / "market"
        plugins = [{"name": "guard", "source": {"source": "local", "path": "./guard"}}]
        self.write(market / ".agents/plugins/marketplace.json", json.dumps({"name": "team", "plugins": plugins}))
        for name, text in (files | {".codex-plugin/plugin.json": '{"name": "guard", "version": "1.0.0"}'}).items():
            self.write(market / "guard" / name, text)
        config = self.codex_home / "config.toml"
        config.write_text(config.read_text().replace("plugins = false", "plugins = true\nremote_plugin = false"))
        for words in (["marketplace", "add", str(market)], ["add", "guard@team"]):
            assert self.run([CODEX, "plugin", *words]).returncode == 0
        return self.codex_home / "plugins/cache/team/guard/1.0.0"

    def gate(self, name="go"):
        """A command that waits until the test makes this file in `outside`."""
        return f"until [ -e {self.outside}/{name} ]; do sleep .05; done"

    def find(self, name):
        """Every file of this name. Not rglob, which fails when a live Codex removes a folder under it."""
        return [Path(folder, name) for folder, _, files in os.walk(self.root) if name in files]

    def rollout(self, session_id):
        return next(self.codex_home.glob(f"sessions/*/*/*/*{session_id}.jsonl"))

    def processes(self):
        """The command line of each live process that was started in this world, by its id."""
        found = {}
        if sys.platform == "darwin":
            listings = (subprocess.getoutput(f"ps {flags} -o pid=,command=") for flags in ("-axww", "-axEww"))
            commands, whole = (dict(row.split(None, 1) for row in listing.splitlines()) for listing in listings)
            return {int(pid): f"{line} " for pid, line in commands.items() if f"HOME={self.home}" in whole.get(pid, "")}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):
                command = Path(f"/proc/{pid}/cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
                at_home = f"HOME={self.home}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes()
                if command and (at_home or os.readlink(f"/proc/{pid}/cwd").startswith(f"{self.root}/")):
                    found[pid] = command
        return found

    def working(self):
        """Codex and its commands: all but our own servers and their watchdogs."""
        ours = ("ask-codex serve", "tail -n 1")
        return {pid: line for pid, line in self.processes().items() if not any(part in line for part in ours)}

    def litter(self):
        return [name for name in (".codex", ".agents", ".aws") if (self.repo / name).exists()]
