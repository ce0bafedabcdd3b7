"""Source rows to model rows, from snapshots and from change events alike."""
