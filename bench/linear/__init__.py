"""Benchmarks the learning rules of the linear teacher-student model."""
