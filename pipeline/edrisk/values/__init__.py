"""Receives distinct texts as the hospital wrote them; hands on numbers, categories, items and units.

`results` reads a text by itself, and `items` a label. `charted` reads a text again under a listed numeric item,
finding its number among remarks (`annotated`, `coma_scale`) or a finding such as "unrecordable".
"""
