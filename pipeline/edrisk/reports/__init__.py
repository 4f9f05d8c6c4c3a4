"""Receives aggregates from models and run records; hands on self-contained HTML pages."""
