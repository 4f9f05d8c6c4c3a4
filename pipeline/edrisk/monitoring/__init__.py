"""Receives published nights and the source as it stands later; hands on matured outcomes, drift and a verdict."""
