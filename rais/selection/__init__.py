"""Which clips a buffer keeps. It knows nothing of files or detectors."""
