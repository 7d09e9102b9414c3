"""A checked op: its tensors, and the graph of values between them."""
