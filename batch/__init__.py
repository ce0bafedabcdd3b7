"""Builds, merges and rollbacks: everything that publishes a version."""
