"""MFIRL, MF-AIRL and PLIRL, which train a network or a formula as Chen's thesis defines them."""
