"""The sample shop, and the tour of it."""
