"""Text as the numbers, dates and vectors that it stands for, whatever file it came from."""
