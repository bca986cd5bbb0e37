# Added to the toolchain by the first build of the tests or the benchmarks.
dependencies:
  - pytest=9
  - pytest-xdist=3
  - numpy=2
  - pyarrow-core  # These two write the tests' inputs.
  - scipy
  - mpi4py
  - jax
  - jaxlib=*=cpu*
