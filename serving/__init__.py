"""Lookups over a version and the changes since."""
