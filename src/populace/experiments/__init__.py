"""The papers' experiments, each a list of independent runs."""
