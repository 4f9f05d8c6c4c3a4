"""Nightly risk of sudden death for emergency-department patients.

docs/explanation/architecture.md shows the layers.
"""
