"""What is known of particular programs: which run another, which prove something, and which only look."""

import os
import re
from itertools import pairwise

Words = tuple[str, ...]


def _table(text: str) -> dict[str, set[str]]:
    """Lines of `names: values`."""
    rows = (line.split(":", 1) for line in text.strip().splitlines())
    return {name: set(values.split()) for names, values in rows for name in names.split()}


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SHELLS = _names("sh bash zsh dash ksh")
# Programs that run the rest of their arguments, with those of their own flags that take a value. `+` joins two words.
_LAUNCHERS = _table("""
    command builtin exec nohup setsid chronic unbuffer caffeinate busybox xcrun corepack:
    time: -f -o
    env: -u -C --unset --chdir
    sudo: -u -g
    nice ionice: -n -c
    stdbuf: -o -e -i
    timeout gtimeout: -k -s --signal --kill-after
    xvfb-run: -s -n
    xargs: -I -n -P -L -d
    npx bunx pnpx npm+exec pnpm+exec pnpm+dlx yarn+exec yarn+dlx bun+x: -p --package -w --workspace
    cross-env dotenv c8 nyc: -e
    uvx uv+run pipx+run: --with --from --extra --group --project --directory --package --python -p --env-file --spec
    poetry+run pipenv+run pdm+run rye+run pixi+run bundle+exec composer+exec opam+exec asdf+exec: -C -e
    coverage+run: --source --rcfile --include --omit
    conda+run mamba+run micromamba+run: -n -p --name --prefix
    rustup+run direnv+exec:
""")
_SKIPS_A_WORD = _names("timeout gtimeout rustup+run direnv+exec")
# Programs that run whatever follows one of these words.
_LAUNCHES_AFTER = _table("""
    nix: -c --command
    mise devbox doppler op flox: --
    find: -exec -execdir
""")
_CONTAINER_FLAGS = _names("-e -w -u -v -f -p --env --workdir --user --volume --file --name --network --entrypoint")

_ALWAYS_CHECKS = _names("""
    pytest py.test unittest doctest nose2 nosetests tox nox behave mypy pyright basedpyright pyre pytype flake8 pylint
    pyflakes pycodestyle pydocstyle bandit vulture py_compile compileall lint-imports sphinx-build
    jest vitest mocha ava tap uvu jasmine karma eslint oxlint tsc tsgo vue-tsc svelte-check stylelint standard xo knip
    webpack rollup esbuild tsup
    rspec cucumber rubocop standardrb brakeman phpunit pest phpstan psalm phpcs behat
    golangci-lint staticcheck gotestsum ginkgo govulncheck rustc
    ctest gcc g++ cc c++ clang clang++ clang-tidy cppcheck ninja msbuild xcodebuild swiftc swiftlint
    javac kotlinc scalac ktlint detekt checkstyle ghc hlint elm-test busted luacheck prove
    shellcheck bats hadolint actionlint yamllint markdownlint markdownlint-cli2 tflint ansible-lint codespell typos
""")
_CHECKING_SUBCOMMANDS = _table("""
    cargo cross: test t nextest check c clippy build b doc audit deny miri llvm-cov tarpaulin
    go: test vet build
    dotnet swift stack cabal zig gleam forge lake nimble crystal: test build check spec
    dart flutter: test analyze build
    deno: test lint check compile
    mvn mvnw: test verify package compile install test-compile
    sbt lein mill rebar3: test testOnly compile check eunit ct dialyzer
    bazel bazelisk buck2 pants meson: test build check lint compile
    dune: build test runtest
    ruff ty pyrefly biome dprint srb steep R: check lint ci tc
    playwright rails artisan manage.py django-admin hatch: test check
    cypress pre-commit prek lefthook: run
    next nuxt nuxi vite astro ng vp expo gatsby docusaurus mkdocs hugo mdbook uv poetry: build lint test check typecheck
    terraform tofu packer helm buf: validate test lint
    nix docker podman: build
""")
# Programs that change files, or run a program, unless one of these flags asks only for a verdict.
_CHECKING_FLAGS = _table("""
    black isort prettier rustfmt cargo ruff stylua taplo csharpier uv: --check --check-only --list-different
    gofmt goimports gofumpt shfmt: -l -d
    clang-format php-cs-fixer: --dry-run --Werror
    dart: --set-exit-if-changed
    dotnet: --verify-no-changes
    mix: --check-formatted
    deno zig oxfmt biome git: --check
    terraform tofu: -check
    scalafmt pint: --test
    swiftformat: --lint
    cmake: --build
    node tsx: --test --check
    ruby perl: -c -wc -cw
    php: -l
    sh bash zsh dash ksh: -n
""")
# Programs that run a task which the project names, with their flags that take a value.
_TASK_RUNNERS = _table("""
    npm pnpm yarn bun deno composer: --prefix -C --dir --cwd --filter -F --workspace
    make gmake just task mage: -C -f --directory --file --justfile
    gradle gradlew: -p -x --project-dir --tests
    mix rake turbo nx lerna moon mise invoke poe hatch pdm pixi ant grunt gulp: --filter --scope
""")
_CHECKING_TASK = re.compile(
    r"(?i)(?:^|[-_:./])(?:tests?|specs?|e2e|smoke|(?:type|fmt|format)?-?checks?|lint|vet|clippy|verify|validate|ci"
    r"|pre-?commit|build|compile|assemble|tsc|types|credo|dialyzer|coverage|mypy|pytest)(?:$|[-_:.])"
)
_PACKAGE_CHORES = _names("install i ci add remove rm uninstall update up why view info ls list init create link config")
_INTERPRETER = re.compile(r"(?:python|pypy)[\d.]*|py|node|tsx|ts-node|ruby|php|perl|lua|Rscript|julia|elixir|pwsh")
_ONLY_ASKS = _names("""
    --version -version --help -h --collect-only --co --list --listTests --list-tests --showConfig --print-config --init
    --fixtures --markers -list -showsdks
""")

_SEARCHES = _names("rg grep egrep fgrep ag ack which whereis type hash pgrep pidof lsof test [ [[")
_ONLY_LOOK = _SEARCHES | _names("""
    cat head tail ls tree pwd cd pushd popd echo printf true false : sleep wc nl cut tr uniq comm diff cmp stat file
    du df date whoami id uname hostname basename dirname realpath readlink jq less more od hexdump strings column seq
    sha256sum shasum md5sum ps printenv export set unset exit read wait
""")
_LOOKING_GIT = _names("status diff log show grep ls-files ls-tree blame rev-parse describe cat-file check-ignore")


def name_of(words: Words) -> str:
    return os.path.basename(words[0]) if words else ""


def _after_flags(words: Words, valued: frozenset[str] | set[str]) -> Words:
    at = 0
    while at < len(words) and (words[at].startswith(("-", "+")) or re.match(r"\w+=", words[at])):
        at += 2 if words[at] in valued else 1
    return words[at:]


def _operands(words: Words, valued: frozenset[str] | set[str] = frozenset()) -> list[str]:
    pairs = pairwise(words)
    return [word for before, word in pairs if not word.startswith(("-", "+")) and before not in valued]


def launched(words: Words) -> Words | None:
    """The command that a launcher, such as `uv run` or `python -m`, runs. None where this is no launcher."""
    name = name_of(words)
    rest = words[1:]
    if name == "command" and rest[:1] in (("-v",), ("-V",)):
        return ("which", *rest[1:])
    if _INTERPRETER.fullmatch(name) and "-m" in rest[:4] and name.startswith("py"):
        return rest[rest.index("-m") + 1 :]
    if marks := [index for index, word in enumerate(rest) if word in _LAUNCHES_AFTER.get(name, ())]:
        return rest[marks[0] + 1 :]
    if name in ("docker", "podman", "docker-compose"):
        verb = next((index for index, word in enumerate(rest) if word in ("run", "exec")), None)
        return None if verb is None else _after_flags(rest[verb + 1 :], _CONTAINER_FLAGS)[1:]
    if name not in _LAUNCHERS:
        rest = _after_flags(rest, _TASK_RUNNERS.get(name, {"--directory", "--project", "-C"}))
        name = f"{name}+{''.join(rest[:1])}"
        rest = rest[1:]
    if name not in _LAUNCHERS:
        return None
    rest = _after_flags(rest, _LAUNCHERS[name])
    return rest[1:] if name in _SKIPS_A_WORD else rest


def is_check(words: Words) -> bool:
    """Whether a command runs tests, a linter, a type or format check, or a build."""
    name = name_of(words)
    if not name or _ONLY_ASKS.intersection(words) or words[1:2] in (("help",), ("version",)):
        return False
    if name in _ALWAYS_CHECKS or _CHECKING_FLAGS.get(name, set()).intersection(words):
        return True
    if name in _CHECKING_SUBCOMMANDS:
        # Maven and its like take several goals, as in `mvn clean test`.
        operands = _operands(words, {"-C", "-f", "-pl", "--config", "--manifest-path"})
        goals = operands if name in ("mvn", "mvnw", "sbt", "lein", "R") else operands[:1]
        if _CHECKING_SUBCOMMANDS[name].intersection(goals):
            return True
    if name in _TASK_RUNNERS:
        return _runs_checking_task(name, words)
    if name in SHELLS or _INTERPRETER.fullmatch(name):
        script = _after_flags(words[1:], {"-I", "-r", "-W", "-X", "-o", "--import", "--require"})
        is_inline = bool({"-c", "-e", "-p", "-"}.intersection(words[: len(words) - len(script)]))
        return not is_inline and bool(script) and _is_checking_script(script)
    return "/" in words[0] and name not in _CHECKING_SUBCOMMANDS and _is_checking_script(words)


def _runs_checking_task(name: str, words: Words) -> bool:
    tasks = [word for word in _operands(words, _TASK_RUNNERS[name]) if "=" not in word]
    if name in ("make", "gmake"):
        goals = [task for task in tasks if not task.isdecimal()]
        return "-n" not in words and (not goals or any(goal == "all" or _CHECKING_TASK.search(goal) for goal in goals))
    if name in ("gradle", "gradlew"):
        return any(_CHECKING_TASK.search(re.sub("(?=[A-Z])", "-", task)) for task in tasks)
    if tasks[:1] == ["workspace"]:
        tasks = tasks[2:]
    if tasks[:1] in (["run"], ["run-script"], ["task"], ["run-many"], ["affected"], ["do"]):
        tasks = tasks[1:]
    elif tasks[:1] and tasks[0] in _PACKAGE_CHORES and name in ("npm", "pnpm", "yarn", "bun", "composer", "deno"):
        return False
    if not tasks:
        return False
    # A package manager also runs a dependency's own program, as in `pnpm vitest`.
    return tasks[0] == "t" or bool(_CHECKING_TASK.search(tasks[0])) or is_check(words[words.index(tasks[0], 1) :])


def _is_checking_script(words: Words) -> bool:
    """A project's own script, told by its name, its folder or its first argument: `./dev test`, `t/a_test.sh`."""
    name = name_of(words)
    if name in _CHECKING_SUBCOMMANDS or name in _ALWAYS_CHECKS:
        return is_check(words)
    if name in _ONLY_LOOK and words[0].startswith(("/bin/", "/usr/")):
        return False
    in_checking_folder = os.path.basename(os.path.dirname(words[0])) in ("ci", ".ci")
    is_task = not words[0].startswith(("/bin/", "/usr/", "/opt/")) and words[1:2] in (("test",), ("lint",), ("check",))
    return in_checking_folder or is_task or bool(_CHECKING_TASK.search(name))


def _git_subcommand(words: Words) -> str:
    return "".join(_operands(words, {"-C", "-c"})[:1]) if name_of(words) == "git" else ""


def is_search(words: Words) -> bool:
    """Whether exit code 1 only says that nothing was found."""
    return name_of(words) in _SEARCHES or _git_subcommand(words) in ("grep", "check-ignore")


def only_looks(words: Words) -> bool:
    """Whether a program is known to write no file. Its shell may still redirect it to one."""
    name = name_of(words)
    if name in ("sed", "sort", "find"):
        writing = r"-delete|-f(print|ls).*" if name == "find" else r"-[a-zA-Z]*[io].*|--in-place.*|--output.*"
        return not any(re.fullmatch(writing, word) for word in words[1:])
    return not name or name in _ONLY_LOOK or _git_subcommand(words) in _LOOKING_GIT


def written_by(words: Words) -> list[str]:
    """The paths that a command plainly sets out to write."""
    name = name_of(words)
    if name in ("touch", "mkdir", "rm", "rmdir", "tee"):
        return _operands(words)
    return _operands(words)[-1:] if name in ("cp", "mv", "ln") or (name == "sed" and not only_looks(words)) else []
