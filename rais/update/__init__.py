"""The steps that take a model through one experience."""
