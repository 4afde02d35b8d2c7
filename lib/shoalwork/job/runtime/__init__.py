"""What surrounds the stages: the result folder, its lease, checkpoints, status and logs."""
