"""The HTTP face: routes, access control and limits."""
