"""The API, the store, the job engine and the worker. Internal: the commands and the routes are the interface."""
