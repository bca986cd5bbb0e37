# The conda package, for the CPU. scripts/package builds it with rattler-build.
package:
  name: mqgnn
  version: 0.2.0

source:
  path: ../..

build:
  number: 0
  script:
    - >-
      cmake -B build -G Ninja $CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=$PREFIX -DCMAKE_PREFIX_PATH=$PREFIX
      -DPython_EXECUTABLE=$PYTHON -DBUILD_TESTING=OFF
    - cmake --build build --parallel $CPU_COUNT --target programs
    - cmake --install build --strip

requirements:
  build:
    - gxx_linux-64 14.*
    - cmake >=3.25.2
    - ninja
  host:
    - libtorch ==2.10.0 cpu_mkl*
    - openmpi 5.*
    - zeromq 4.3.*
    - cppzmq 4.11.*
    - libsodium 1.0.*
    - libabseil 20260107.*
    - libprotobuf 6.33.*
    - libprotobuf-static
    - metis 5.1.0.*
    - libhwy 1.4.*
    - cli11 2.7.*
    - spdlog 1.17.*
    - fmt 12.1.*
    - nlohmann_json 3.12.*
    - tomlplusplus 3.3.*
    - xxhash 0.8.*
    - zlib
    - zstd
    - openssl
    - icu 78.*
    - libzip 1.*
    - libarrow 24.*
    - libparquet 24.*
    - yaml-cpp 0.8.*
    - libcurl 8.*
    - libmicrohttpd 1.0.*
    - prometheus-cpp 1.3.*
    - libfaiss ==1.9.0 *_cpu
    - python 3.12.*
    - nanobind 2.12.*
  run:
    - libtorch ==2.10.0 cpu_mkl*
    - python
    - numpy >=1.25
    - safetensors >=0.4

tests:
  - script:
      - mqgnn generate -o input --nodes 2000
      - mqgnn partition input -o dataset --parts 2
      - mqgnn train dataset -o run --steps 5
      - mqgnn predict run dataset -o predictions.parquet
      - mqgnn serve-model --help
      - python -c "import mqgnn; assert mqgnn.Graph('dataset').num_nodes == 2000"

about:
  summary: Train graph neural networks on graphs too large for one machine
