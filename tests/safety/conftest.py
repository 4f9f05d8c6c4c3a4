import shutil

import pytest

from edrisk.workspace.folder import Workspace


@pytest.fixture(scope="module")
def site(trained, tmp_path_factory):
    """A copy of `trained` for a whole module."""
    return Workspace(shutil.copytree(trained.root, tmp_path_factory.mktemp("site") / "workspace"))
