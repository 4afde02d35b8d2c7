"""The stages that `job.pipeline` runs."""
