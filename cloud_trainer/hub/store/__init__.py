"""The hub's database, SQLite or PostgreSQL, and its store of bundle parts."""
