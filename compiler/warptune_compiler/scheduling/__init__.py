"""How a plan may be laid over a GPU: schedules, the strategies, and the space of legal schedules."""
