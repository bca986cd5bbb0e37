# Added to the CPU's toolchain by the first build of the Python package.
dependencies:
  - nanobind=2.12
  - scikit-build-core
  - pip
  - libprotobuf-static
  - numpy=2
  - safetensors
  - pytorch=2.10.0
  - pytorch_geometric=2.7
  - transformers=5  # These three are for `mqgnn encode`.
  - timm
  - pillow
