"""The store of model versions under models/, and the log of which one is in service.

It receives a `Workspace` and a version's name, and hands on its `Card`, its `PortableModel` and each site's
`Adaptation`. A stored model never changes. It may score only if its files are undamaged and it was trained in this
workspace, and it is never pinned for an as-of before its training's.
"""
