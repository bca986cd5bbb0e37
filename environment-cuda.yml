# What `scripts/build --cuda` installs in place of the libtorch of environment.yml.
dependencies:
  - libtorch=2.10.0=cuda129_mkl*
  - cuda-version=12.9  # What it builds runs on the drivers of CUDA 12 and 13.
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-cudart-static
  - cuda-cuobjdump  # For the test of which GPUs the kernels were compiled for.
  - nccl
  # LibTorch's CMake package looks for these.
  - cuda-nvrtc-dev
  - cuda-nvtx-dev
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
