"""Maps the per-shard functions of the other packages over a Ray cluster."""
