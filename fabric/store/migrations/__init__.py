"""Alembic's scripts. `database.py` runs them when it opens a store that is behind."""
