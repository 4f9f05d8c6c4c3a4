"""Receives a site's staged and cleaned rows; hands on the facts and advice that `edrisk check` shows."""
