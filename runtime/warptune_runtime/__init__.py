"""Compiling, launching, timing and emulating generated programs. Import from the submodules."""
