"""Reading commands as shell words."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ask_codex.shell.reading import read
from ask_codex.shell.syntax import simple_commands

CHECKS = r"""
pytest -q
cd a && npm run test:unit
CI=1 uv run --frozen --with pytest-cov ruff check
.venv/bin/python -m mypy
python3 -B -m unittest discover
python -m py_compile a.py
python manage.py test app
python tests/test_api.py
coverage run -m pytest
timeout -k 5 60 env A=1 poetry run pytest
black --check .
ruff format --check
cargo +nightly clippy
cargo fmt --check
cargo fmt --all -- --check
cargo build --release
nix develop -c cargo test
nix-shell --run 'make check'
go test ./...
go build ./...
gofmt -l .
test -z "$(gofmt -l .)"
./gradlew :app:testDebugUnitTest
./mvnw -q clean verify
sbt compile
dotnet test
dotnet format --verify-no-changes
swift build
xcodebuild -scheme App test
mix precommit
mix format --check-formatted
bundle exec rspec spec/a_spec.rb
bin/rails test
ruby -c a.rb
vendor/bin/phpunit
php artisan test
php -l a.php
npm run build
npm test -- --runInBand
npm --prefix web run lint
pnpm --filter web typecheck
pnpm vitest run
pnpm -C web exec tsc --noEmit
yarn workspace web test
npx prettier --check .
bun test
deno task test
node --test
node --check a.js
make
make -j 4
make -C lib test
just ci
cmake --build build
g++ -o a a.cpp
flutter analyze
zig build test
stack test
bazel test //...
terraform validate
docker compose run --rm -e A=1 web pytest
git diff --check
bash -n a.sh
bash tests/a_test.sh
./scripts/check.sh
./dev test
.ci/run
bash -lc 'cd x && pytest'
find . -name '*.sh' -exec shellcheck {} +
git ls-files | xargs -n 9 eslint
""".strip().splitlines()

OTHERS = r"""
rg "a|pytest"
rg -n 'cargo test' docs
pytest --version
pytest --collect-only
cargo test --help
go version
which pytest
command -v pytest
cat pytest.ini
ls tests
/usr/bin/test -f x
sed -n 1,9p tests/test_a.py
pip install ruff
npm install jest
npm ci
npm run dev
pnpm add -D vitest
echo "then; pytest"
echo done # && pytest
git commit -m "make test pass"
git checkout test
cargo fmt
cargo run -- test
ruff format .
prettier --write .
make clean
make -n test
python -c 'import pytest'
python app.py
mkdir build
chmod +x scripts/test.sh
for pytest in a b; do echo $pytest; done
case $x in pytest) echo a;; jest) echo b;; esac
""".strip().splitlines()
OTHERS += ["cat > notes <<'END'\ncargo test\nEND", "python3 - <<-END\n\tpytest\n\tEND\nls"]


@pytest.mark.parametrize("command", CHECKS + OTHERS)
def test_checks_are_told_from_words_about_them(command):
    assert read(command).is_check == (command in CHECKS)


@pytest.mark.parametrize(
    ("command", "masked"),
    [
        ("pytest 2>&1 | tail -5", True),
        ("pytest; echo done", True),
        ("pytest\necho done", True),
        ("pytest || true", True),
        ("pytest && echo ok || echo bad", True),
        ("pytest &", True),
        ("! pytest", True),
        ("mypy; pytest", True),
        ("(cd a && pytest) | tee log", True),
        ("if pytest; then echo ok; fi", True),
        ("for a in 1 2; do pytest $a; done", True),
        ('echo "$(pytest)"', True),
        ("bash -c 'pytest | cat'", True),
        ("set -e; pytest | tail", True),
        ("set -e; pytest && echo ok; ls", True),
        ("set -e; set +e; pytest; ls", True),
        ("set -o pipefail; pytest | tail; ls", True),
        ("pytest; echo $?", True),
        ("cat <<END; pytest; ls\nx\nEND", True),
        ("pytest", False),
        ("pytest;\n", False),
        ("pytest > log 2>&1", False),
        ("cd a; pytest", False),
        ("mypy &&\n  pytest && echo ok", False),
        ("yes | pytest", False),
        ("pytest -k 'a|b;c'", False),
        ("set -euo pipefail\npytest | tail -5\nls", False),
        ("bash -o pipefail -c 'pytest | tail'", False),
        ("pytest || exit 1; ls", False),
        ("pytest || { echo bad; exit 1; }", False),
        ("pytest > log; code=$?; tail log; exit $code", False),
        ("for a in 1 2; do pytest $a || exit 1; done", False),
        ("if [ -d tests ]; then pytest; fi", False),
        ("out=$(pytest)", False),
        ("cat > t.py <<END\n| ; ||\nEND\npytest", False),
        ("bash <<END\npytest\nEND", False),
    ],
)
def test_a_check_whose_exit_code_can_be_lost_is_masked(command, masked):
    assert (read(command).is_check, read(command).masked) == (True, masked)


@pytest.mark.parametrize(
    ("command", "is_search", "may_write"),
    [
        ("rg word", True, False),
        ("cd src && grep -r word . 2>/dev/null", True, False),
        ("ls | grep x", True, False),
        ("command -v tool", True, False),
        ("git -C sub grep word", True, False),
        ("touch f; which tool", True, True),
        ("make && rg word", False, True),
        ("rg word; false", False, False),
        ("until [ -e go ]; do sleep .05; done", False, False),
        ("sed -n 1,5p a", False, False),
        ("sed -i s/a/b/ a", False, True),
        ("find . -name a -delete", False, True),
        ("echo 1 >> a", False, True),
        ("git checkout a", False, True),
        ("./unknown", False, True),
    ],
)
def test_searches_and_commands_that_only_look(command, is_search, may_write):
    assert (read(command).is_search, read(command).may_write) == (is_search, may_write)


@given(
    st.lists(st.lists(st.text(st.characters(exclude_categories=["Cs"])), max_size=4), min_size=1, max_size=4), st.data()
)
def test_quoted_words_come_back_as_they_were(commands, data):
    joints = st.sampled_from([" ; ", "\n", " && ", " || ", " | ", " & ", " # a; b\n"])
    script = "".join(shlex.join(["run", *words]) + data.draw(joints) for words in commands) + "end"
    assert [list(command.words) for command in simple_commands(script)] == [*(["run", *w] for w in commands), ["end"]]


PIECES = (
    "( ) { } $( ` ' \" \\ << <<- < > >& & | ; ;; if then fi for do done case esac ! $ ${ $(( x a=1 cd sh -c env # \n"
)


@given(st.lists(st.sampled_from([*PIECES.split(" "), " "]), max_size=60).map("".join) | st.text())
def test_any_text_after_a_check_leaves_it_found(text):
    assert read(f"pytest\n{text}").is_check


@pytest.mark.parametrize("piece", ["(", "$(", "`", "a;", "if ", "'", "env ", "x && ", "<<a\n", "eval ", "$(("])
def test_a_huge_or_deeply_nested_script_is_read(piece):
    assert read("pytest; " + piece * 20_000).is_check
