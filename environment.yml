# The toolchain and libraries. scripts/build installs them outside the checkout.
name: mqgnn
channels: [conda-forge]
dependencies:
  - gxx_linux-64=14
  - cmake>=3.25
  - ninja
  - ccache
  - mold
  - libtorch=2.10.0=cpu_mkl*
  - openmpi=5
  - zeromq=4.3
  - cppzmq
  - libsodium
  - libprotobuf>=6
  - metis=5.1.0
  - libhwy>=1.3
  - cli11
  - spdlog>=1.14
  - nlohmann_json
  - tomlplusplus
  - xxhash
  - cpp-httplib
  - prometheus-cpp
  - gtest
  - benchmark
  - python=3.12
  - numpy
  - pytest
  - clang-tools=22.1
  - clang-22  # For the fuzzers, and the compiler headers that clang-tidy needs.
  - compiler-rt22  # libFuzzer.
  - ruff=0.16
  - mypy=1.20
  - shellcheck=0.11
