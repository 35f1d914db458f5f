name: wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build --sdist
      - name: The tag names this version
        if: github.ref_type == 'tag'
        run: test -f "dist/kforward-${GITHUB_REF_NAME#v}.tar.gz"
      - run: pipx run twine check --strict dist/*
      - uses: actions/upload-artifact@v5
        with:
          name: dist-source
          path: dist/*.tar.gz

  wheels:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install "cibuildwheel>=4.4,<5"
      - run: python -m cibuildwheel --output-dir wheelhouse
      - uses: actions/upload-artifact@v5
        with:
          name: dist-${{ matrix.os }}
          path: wheelhouse/*.whl

  # PyPI must first be told to trust this workflow and this environment. No token is stored.
  publish:
    if: github.event_name == 'push' && github.ref_type == 'tag'
    needs: [sdist, wheels]
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
