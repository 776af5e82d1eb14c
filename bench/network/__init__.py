"""Benchmarks multilayer perceptrons that learn one class after the others, under dropout rules."""
