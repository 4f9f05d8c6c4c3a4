"""Receives staged raw rows and the rules; hands on visits, measurements, terms, events and rejects."""
