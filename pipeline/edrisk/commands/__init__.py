"""What each command does and prints.

A command receives the options that cli.py has parsed, and works on a workspace, mostly through the runner. Results go
to stdout; progress and logs go to stderr. A failure is raised as an `EdriskError`, which carries the exit code. Where
each site has a run of its own, one site's failure does not stop the others.
"""
