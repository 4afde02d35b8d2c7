"""Parsing text into the numbers, times and vectors that it stands for, whatever file it came from."""
