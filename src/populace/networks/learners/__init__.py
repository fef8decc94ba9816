"""Policies that see only an agent's two-hop view, and their training."""
