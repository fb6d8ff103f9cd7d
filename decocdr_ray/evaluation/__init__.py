"""Splits, metrics, baselines, experiments and reports. This package sees both sides' data."""
