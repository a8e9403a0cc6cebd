"""Figures. Each function returns Matplotlib objects."""
