"""Nightly risk of sudden death for emergency-department patients."""
