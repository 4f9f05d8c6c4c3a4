"""Receives what a stage wrote; checks its content with Great Expectations, and stops the run on a critical failure."""
