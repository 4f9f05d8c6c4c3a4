"""Each site's alerts, and the outbox of what staff are to be told, kept up with what is published.

It receives the published risk tables and a run's patient columns, and hands on frames of the schemas `Alerts` and
`Notices`. `safety.episodes` says what an episode is. Only a live run that is the site's newest gives notices.
"""

from edrisk.workspace.alerts.store import changed, episodes, have_reached, notices, publishing, remove_before, update

__all__ = ["changed", "episodes", "have_reached", "notices", "publishing", "remove_before", "update"]
