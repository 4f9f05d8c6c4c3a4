"""Reads clinical text, in English and Chinese.

`events.EventRules` and `terms.TermRules` are compiled from a folder of rule files. Each receives a Polars series of
distinct texts, and hands on a frame keyed by `text`: the rescue or death that a record states, or the diagnoses,
complaints and drugs that it names. Phrases live in the rule files, which a site edits, and a fault in those raises
`EdriskError` with the file and the entry. A text's result depends on that text alone.
"""
