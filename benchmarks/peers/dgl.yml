# DGL, with GraphBolt and DistDGL. Its last build on conda-forge decides the other versions.
channels: [conda-forge]
dependencies:
  - python=3.11
  - dgl=2.3.0=py311*
  - numpy<2
  - packaging
  - pandas
  - pydantic
  - pytorch=2.3.1=cpu_mkl*
  - pyyaml
  - setuptools
  - torchdata=0.7.1
