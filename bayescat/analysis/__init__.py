"""Whole analyses: their specification, its TOML form, and running it."""
