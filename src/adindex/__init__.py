"""A real-time ad index."""
