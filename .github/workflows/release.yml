# Builds and tests the wheels and the archives of the native command. A tag such as v0.1.0 also makes
# a draft release of them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  platform:
    name: ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, macos-15]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install "cibuildwheel==3.*" onnx pytest
      - name: Build and test the wheel
        run: python -m cibuildwheel --output-dir dist
      - name: Make the archive
        run: python cmake/archive.py dist/*.whl
      - name: Test the archive
        run: python -m pytest --noconftest tests/release/test_archive.py
        env:
          ONNXRAY_TEST_ARCHIVES: dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/
          if-no-files-found: error

  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist/
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: [platform, source]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Check that the tag is the version
        run: test -f "dist/onnxray-${GITHUB_REF_NAME#v}.tar.gz"
      - name: Draft the release
        working-directory: dist
        run: |
          sha256sum onnxray-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --repo "$GITHUB_REPOSITORY" \
            --title "onnxray ${GITHUB_REF_NAME#v}" --notes "See CHANGELOG.md." ./*
        env:
          GH_TOKEN: ${{ github.token }}
