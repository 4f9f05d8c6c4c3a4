"""Nightly risk of sudden death for emergency-department patients. docs/architecture.md shows the layers."""
