# What the CPU toolchain has beside environment.yml, for the Python package.
dependencies:
  - nanobind=2.12
  - scikit-build-core
  - pip
  - libprotobuf-static
  # What the package is tested with.
  - pytorch=2.10.0
  - pytorch_geometric=2.7
  - safetensors
  - transformers=5
  - timm
  - pillow
  - jax
  - jaxlib=*=cpu*
