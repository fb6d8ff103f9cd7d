"""All that changes while an endpoint runs, in SQLite or PostgreSQL."""
