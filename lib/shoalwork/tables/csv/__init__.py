"""Reading delimited text (CSV, TSV): its encoding, its dialect, its header and its cells."""
