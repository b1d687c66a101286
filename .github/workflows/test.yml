name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Let Codex's sandbox make user namespaces
        if: runner.os == 'Linux'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the GNU tools that the scripted model calls
        if: runner.os == 'macOS'
        run: |
          brew install coreutils gnu-sed util-linux zstd git-lfs
          prefix=$(brew --prefix)
          tools="$prefix/opt/gnu-sed/libexec/gnubin:$prefix/opt/coreutils/libexec/gnubin:$prefix/opt/util-linux/bin"
          echo "TEST_PATH=$tools:$prefix/bin:/usr/bin:/bin" >>"$GITHUB_ENV"
      - run: .ci/run
