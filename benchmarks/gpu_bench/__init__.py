"""`make gpu-bench`: tune the benchmark set on a GPU, and time each case beside a copy and the peers."""
