"""Summaries of columns that merge from block to block."""
