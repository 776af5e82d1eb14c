"""The benchmark of custom models."""
