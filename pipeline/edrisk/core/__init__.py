"""What every other package builds on: errors, safe messages, stored files, the small-count rule and terminal output.

It imports nothing else of edrisk. It receives paths, exceptions, counts and Polars frames, and hands on `EdriskError`
with its subclasses, JSON content and text. A file that it writes appears whole or not at all, and its account of an
unexpected error never quotes a patient's row or a secret.
"""
