"""Plan to loop IR. Temporaries get their logical shapes and accesses are scalar; the passes make that fast."""
