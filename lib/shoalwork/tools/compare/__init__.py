"""The `compare` command. `candidates` lists the jobs to try, `command` fits them, and `judge` scores them alike."""
