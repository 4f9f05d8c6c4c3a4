"""Clinical text, in English and Chinese. Receives distinct texts; hands on their events, terms and drugs.

Every phrase lives in the rule files, which a site edits. A text's result depends on that text alone.
"""
