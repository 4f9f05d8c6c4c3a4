"""Receives a cohort, from a warehouse or a flat file; hands on the papers' methods compared on it, and a report."""
