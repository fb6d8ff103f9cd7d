"""The HTTP endpoint and its tokens."""
