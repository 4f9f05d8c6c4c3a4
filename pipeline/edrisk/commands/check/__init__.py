"""`edrisk check`, which shows what would be made of a source without training on it.

It receives each site's staged and cleaned rows, surveys them as `Extracted` and `Cleaned`, and hands on printed tables,
advice, and CSV files under check/. Only those files hold ids or rare source text. No run is recorded.
"""
