"""Equilibria and social optima: one method a file. `solving.solve` chooses among them and judges the result."""
