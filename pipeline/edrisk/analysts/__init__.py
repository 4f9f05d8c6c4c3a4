"""Receives the workspace's published files; hands on SQL views of them."""
