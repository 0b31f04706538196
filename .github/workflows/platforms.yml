# The tests on real machines, which show what emulation cannot: memory order, the instruction cache, and macOS.
name: platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  native:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025, windows-11-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: npm ci
      - name: native is the default, and passes its self-test
        run: |
          node dist/cli.js doctor native wasm
          node dist/cli.js doctor native --json | jq -e '.devices[0].selfTest == "passed"'
      # The oracles for encoders and shaders are Debian's, so the tests that need them are skipped here.
      - run: npx vitest run test/runtime test/backends test/lower test/tensor test/onnx
        env:
          CI: "false"
      - run: npm run fuzz -- --count 2000 --device native --device native-guarded
