import shutil
from collections import defaultdict

import polars as pl
import pytest

from edrisk.evaluation import stored_model
from edrisk.runner.begin import begin_history, begin_night, begin_validation
from edrisk.runner.execute import execute, finish
from edrisk.schemas.frames import Frame, always, conform
from edrisk.schemas.stage_order import NIGHT, TRAIN, VALIDATE
from edrisk.workspace import artifacts
from edrisk.workspace.artifacts import PERIODS, STAGED, Artifact
from edrisk.workspace.versions import promotions
from edrisk.workspace.versions.card import versions
from tests.demo_site import LAST_NIGHT, TRAINED_AT, create_workspace
from tests.stored.make import tiny_tables

DECLARED = [each for each in vars(artifacts).values() if isinstance(each, Artifact)]


def test_nothing_is_read_before_it_is_written():
    for artifact in DECLARED:
        for reader in artifact.read_by:
            orders = [
                names for order in (TRAIN, VALIDATE, NIGHT) if reader in (names := [stage.name for stage in order])
            ]
            earlier = {name for names in orders for name in names[: names.index(reader)]}
            assert earlier & set(artifact.written_by), (artifact.name, reader)


@pytest.mark.parametrize("fault", [{"id": [1, 1]}, {"risk": [0.5, None]}, {"risk": [0.5, float("nan")]}, {"more": 1}])
def test_a_frame_is_checked_as_strictly_after_sound_ones(fault):
    class Risks(Frame):
        id: pl.Int64 = always("Its number.", unique=True)
        risk: pl.Float64 = always("Its risk.")

    sound = {"id": [1, 2], "risk": [0.5, 0.1]}
    for _ in range(2):
        conform(pl.DataFrame(sound), Risks)
        with pytest.raises(TypeError, match="broke the schema Risks"):
            conform(pl.DataFrame(sound | fault), Risks)


@pytest.mark.drill
def test_stages_open_exactly_what_is_declared_and_the_tables_keep_their_schemas(tmp_path, monkeypatch):
    workspace = create_workspace(tmp_path, tiny_tables())
    workspace.config.write_text(workspace.config.read_text().replace("[training]", '[training]\nmodels = ["lr"]'))
    opened, running, path = defaultdict(set), [None], Artifact.path

    def spy(artifact, *arguments, **options):
        opened[artifact.name] |= set(filter(None, running))
        return path(artifact, *arguments, **options)

    def go_through(stages, run):
        for stage in stages:
            running[0] = stage.name
            execute(stage, run, "main" if stage.is_per_site else None)
        running[0] = None

    monkeypatch.setattr(Artifact, "path", spy)
    go_through(TRAIN, training := begin_history(workspace, TRAINED_AT))
    finish(training, refreshes=False)
    # The model stands in for one that waits for approval, and has rules of its own.
    monkeypatch.setattr(promotions, "shadow", lambda _workspace, _as_of, current: current)
    monkeypatch.setattr(stored_model, "changed_rules", lambda *_: ["items.toml"])
    go_through(NIGHT, night := begin_night(workspace, "main", LAST_NIGHT))
    small = create_workspace(tmp_path / "small", tiny_tables(100))
    go_through(TRAIN, provisional := begin_history(small, TRAINED_AT))
    finish(provisional, refreshes=False)
    (version,) = versions(workspace)
    shutil.copytree(workspace.models / version, small.models / version)
    go_through(VALIDATE, validation := begin_validation(small, version, "main", TRAINED_AT))
    finish(validation, refreshes=False)

    # Only a training without a refit has to know where the validation period ended.
    opened[PERIODS.name].add("store")
    # Only a validation with enough events holds patients out.
    opened[artifacts.HELD_OUT_MATRIX.name].add("adapt")
    assert opened == {each.name: {*each.written_by, *each.read_by} for each in DECLARED}
    with STAGED.connect(night, "main") as db:
        for name, schema in (table for tables in STAGED.tables.values() for table in tables.items()):
            schema.validate(db.table(name).pl())
        db.execute("ALTER TABLE visits DROP COLUMN sex")
        with pytest.raises(TypeError, match="broke the schema of the table visits"):
            STAGED.require_tables(db, "clean")
    finish(night, refreshes=False)
