"""From what a user gave as input to a list of Parquet files."""
