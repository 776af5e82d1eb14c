"""The benchmark of the presets that are custom models."""
