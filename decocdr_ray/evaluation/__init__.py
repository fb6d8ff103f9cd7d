"""Ranking metrics and validation splits."""
