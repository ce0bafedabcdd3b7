"""The index: flat arrays that versions store, workers map, and changes edit in private memory."""
