"""Scores, intervals, leakage and the depth study."""
