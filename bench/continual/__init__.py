"""Benchmarks continual learning on split MNIST against PyTorch and JAX."""
