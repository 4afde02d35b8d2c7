"""Reading files and frames as blocks of numbers, and writing labels back to files.

Rows take this path from a file to a matrix:

1. `sources.inputs.Inputs` lists the input's files and converts whatever is not Parquet to scratch Parquet files.
2. `table.Table` reads their footers, merges their schemas, and divides the rows into `BlockSpec`s.
3. A `BlockSpec` lists the `FileSlice`s of one block. `parquet.reader` decodes each into `Batch`es of Arrow arrays.
4. `features.encoding.Encoding` has each `Feature` write its column of those batches into the block's NumPy matrix.

`features.blocks.feature_blocks` ties the last three together, lazily.
"""
