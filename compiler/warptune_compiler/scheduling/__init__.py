"""How a plan may be laid over a GPU: knobs, schedules, strategies, and the space of legal schedules."""
