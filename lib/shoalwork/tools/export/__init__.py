"""A model as one SQL query: `features` reads the columns, `model` does the arithmetic, and `query` holds the parts."""
