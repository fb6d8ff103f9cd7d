"""Attributes of items and users, mapped into one space that all domains share."""
