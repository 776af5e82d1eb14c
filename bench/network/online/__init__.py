"""The benchmark of online training (one example per step) beyond vanilla SGD."""
