"""Receives distinct texts as the hospital wrote them; hands on numbers, categories, items and units."""
