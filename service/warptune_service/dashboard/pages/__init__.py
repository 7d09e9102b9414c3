"""One module for each page, with the actions and downloads that belong to it."""
