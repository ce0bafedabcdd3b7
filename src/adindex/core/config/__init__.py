"""adindex.toml."""
