# Builds the wheel of a tag and tests it. It publishes nothing.
name: wheel

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Make room for the toolchains and PyTorch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc
      - run: scripts/wheel dist
      - run: sudo apt-get install -y debootstrap debian-archive-keyring python3-numpy python3-pytest
      - name: Test it in minimal Debian roots
        run: |
          sudo git config --global --add safe.directory "$PWD"
          sudo MQGNN_TEST_WHEELS="$PWD/dist" python3 -m pytest tests/package/test_wheel.py
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
