"""Programs as typed terms."""
