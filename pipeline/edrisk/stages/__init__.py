"""The stages: plain functions that read and write the workspace. order.py declares their order."""
