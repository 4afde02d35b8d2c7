"""Starting a Dask cluster for a job, or connecting to one."""
