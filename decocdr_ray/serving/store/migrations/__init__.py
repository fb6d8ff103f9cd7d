"""Alembic's scripts. A database is brought up to date whenever it is opened."""
