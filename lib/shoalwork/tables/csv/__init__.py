"""CSV and TSV files, staged once to Parquet."""
