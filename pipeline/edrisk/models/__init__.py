"""Receives features and labels; hands on calibrated models, their stored versions and the promotion log."""
