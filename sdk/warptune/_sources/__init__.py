"""Where schedules come from: a service or a bundle, under one set of lookup rules."""
