"""Comparing models: information criteria, cross-validation and tests."""
