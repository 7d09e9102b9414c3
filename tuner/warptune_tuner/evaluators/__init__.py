"""The two evaluators: `measuring` on a GPU and `estimating` without one. Candidates run only in child processes."""
