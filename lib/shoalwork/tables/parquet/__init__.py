"""Reading Parquet files in batches of bounded size."""
