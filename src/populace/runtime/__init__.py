"""What every part needs at run time: saving, display, progress, precision and parallel maps."""
