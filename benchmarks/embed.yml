# The peers of the parts `deepwalk` and `stores` of scripts/bench.
name: mqgnn-peer-embed
channels: [conda-forge]
dependencies:
  - python=3.11
  - pytorch=2.7.1=cpu_mkl*
  - pytorch_geometric=2.7.0
  - pyg-lib=0.4.0
  - gensim
  - scikit-learn
  - lmdb
  - rocksdb
