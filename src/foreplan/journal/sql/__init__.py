"""The tables and the logic that the SQLite and Postgres stores share. Each file has one job, and its tables.

The SQL is SQLite's, kept to what `postgres/dialect.py` can translate. So a flag is compared with 0 or 1,
and a conflict names its columns. Triggers belong to each store.
"""
