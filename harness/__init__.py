"""What tests and benchmarks share: private servers, and stand-ins for a GPU. None of it ships."""
