"""What every part needs at run time: checks of arguments, saving, display, progress, precision and parallel maps."""
