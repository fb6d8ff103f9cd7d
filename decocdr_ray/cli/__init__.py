"""The decocdr command."""
