"""Running jobs: the queue, workers, heartbeats and recovery."""
