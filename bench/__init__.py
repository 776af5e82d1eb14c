"""Compares learnsim's throughput with "peers": the same simulations written in other libraries."""
