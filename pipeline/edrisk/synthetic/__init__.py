"""The demo's synthetic warehouse.

`warehouse.generate` receives a size, a seed and a last night, and hands on the five source tables as Polars frames. The
same arguments give the same rows. Every visit is simulated in minutes since its arrival and put on the calendar last,
so that moving the last night moves the same patients with it. The catalogues are kept apart from the product's rules:
editing a rule never changes the data.
"""
