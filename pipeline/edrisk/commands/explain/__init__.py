"""edrisk explain. Nothing is scored again and the source is never read: the run's record answers.

`command.explain` finds the night through `publications`, and prints its `summary`, or everything `in_full`.
"""

from edrisk.commands.explain.command import explain

__all__ = ["explain"]
