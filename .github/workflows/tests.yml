name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linters:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install ".[test,lint,docs]"
      - run: ruff format --check . && ruff check . && mypy
      - run: git ls-files '*.cpp' '*.hpp' | xargs clang-format --dry-run --Werror
      - run: mkdocs build --strict --quiet

  # The tests that need the public data sets skip here. .ci/run requires them.
  everything:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.10" }
          - { os: ubuntu-latest, python: "3.14" }
          - { os: ubuntu-24.04-arm, python: "3.13" }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install ".[test]" -C cmake.define.KFORWARD_ISAS=all
      - run: python -m pytest -q -n auto

  # With MSVC and Apple's Clang, each wheel runs the tests that pyproject.toml names.
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install "cibuildwheel>=4.4,<5"
      - run: python -m cibuildwheel
        env:
          CIBW_BUILD: cp313-*
