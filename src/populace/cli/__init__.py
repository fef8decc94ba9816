"""The command line: parse, call, print. Commands import the library inside their bodies, to keep help fast."""
