"""Reads values, labels and units as a hospital wrote them.

It receives distinct texts, as Polars series and frames, and hands on frames of numbers, categories, items and units.
`results.ValueRules` reads a value by itself, and `vocabulary.Vocabulary` a label with its specimen and unit.
`name_parts` serves the latter, for a label that is made of names and known words.
`charted.ChartReader` reads a value again under a listed numeric item, to find its number among remarks or a finding
such as "unrecordable". `people` reads sex, age and triage level. What cannot be read comes with a `reason`, and never
as a normal value.
"""
