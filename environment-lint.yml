# Added to the toolchain by the first scripts/lint, scripts/docs or scripts/fuzz.
dependencies:
  - clang-tools=22.1
  - clang-22  # For the fuzzers, and the compiler headers that clang-tidy needs.
  - compiler-rt22  # libFuzzer.
  - ruff=0.16
  - mypy=1.20
  - shellcheck=0.11
  - actionlint
  - mkdocs=1.6
