"""Takes what is published to the databases and webhooks under [deliver].

It receives a workspace, and reads its published risks, alerts and notices. `dispatch` brings every destination up to
date and hands on a `workspace.deliveries.Status` for each. Runs call `outbox` as they begin and end, which touches no
network. How far a destination has got is stored only once it has confirmed, so a kill repeats work and loses none.
"""
