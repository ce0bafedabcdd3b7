"""What every part shares: the model, the configuration, the index format and the store."""
