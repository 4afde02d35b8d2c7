"""The `evaluate` and `palette` commands, which reuse the readers and algorithms of a job."""
