"""Reading logs into one event schema, and generating synthetic ones."""
