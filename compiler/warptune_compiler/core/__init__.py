"""What every layer of the compiler shares: the tables of dtypes and of scalar functions."""
