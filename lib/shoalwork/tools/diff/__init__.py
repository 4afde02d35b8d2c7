"""The `diff` command. `command` matches two results' clusters, `keys` joins their labels, and `changes` tells."""
