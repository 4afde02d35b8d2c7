"""DuckDB: its connection, and the `--sql` query."""
