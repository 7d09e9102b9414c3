"""Running jobs: workers, heartbeats and recovery."""
