"""K-means: starts, the centre-relocating search, Lloyd passes and mini-batches."""
