"""The strategies: for each, its knobs, where it applies, its starting point and the options worth searching."""
