# DGL needs an older Python and PyTorch than the toolchain has, and so does NeighborLoader.
channels: [conda-forge]
dependencies:
  - python=3.11
  - dgl=2.3.0=py311*
  - pytorch=2.3.1=cpu_mkl*
  - torchdata=0.7.1
  - numpy<2
  - pandas
  - pydantic
  - pyyaml
  - setuptools
  - packaging
  - safetensors
  - pytorch_geometric
  - pytorch_sparse
