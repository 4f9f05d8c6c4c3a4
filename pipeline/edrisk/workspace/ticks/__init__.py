"""How the runs of `edrisk watch` are stored. There are hundreds a day, so they share files.

`segments` holds their risk tables, `log` a line for each, `charts` what explains their alerts, `days` a digest for the
daily figures, and `health` each site's last word. A shared file is written anew and renamed into place, so a reader or
a kill never meets half a change. Only the latest ticks keep a whole record, as a night does.
"""
