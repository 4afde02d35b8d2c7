"""Describing a job's clusters as tables, figures and HTML, from small summaries of the rows."""
