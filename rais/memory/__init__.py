"""What a model keeps of its earlier experiences."""
