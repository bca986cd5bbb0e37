"""PyTorch Geometric's loaders and stores, on our samplers, pipeline and servers."""
