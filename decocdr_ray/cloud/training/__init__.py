"""Training from target events and reports. Each worker runs the same code on its shards."""
