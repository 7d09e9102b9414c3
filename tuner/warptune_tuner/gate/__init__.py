"""The correctness gate: test data, a reference with a bound for each element, and the comparison."""
