"""Graph to plan: which kernels run, and what each computes at a point of its domain."""
