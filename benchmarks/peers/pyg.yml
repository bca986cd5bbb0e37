# PyTorch Geometric with its fast sampler, and the peers of the parts `deepwalk` and `stores`.
channels: [conda-forge]
dependencies:
  - python=3.11
  - gensim
  - lmdb
  - pandas
  - pyg-lib=0.4.0
  - pytorch=2.7.1=cpu_mkl*
  - pytorch_geometric=2.7.0
  - rocksdb
  - scikit-learn
