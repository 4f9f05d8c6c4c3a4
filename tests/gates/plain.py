"""Great Expectations as a team would use it. Nothing here may import edrisk."""

import json
import shutil
from contextlib import chdir
from functools import cache

import great_expectations as gx
from great_expectations.data_context.types.base import (
    DataContextConfig,
    InMemoryStoreBackendDefaults,
    ProgressBarsConfig,
)

from tests.docs.manual import blocks

VALIDATE, _BUILD_DATA_DOCS = blocks("python", "how-to/great-expectations.md")


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


@cache
def _batches():
    stores, bars = InMemoryStoreBackendDefaults(init_temp_docs_sites=False), ProgressBarsConfig(globally=False)
    context = gx.get_context(DataContextConfig(store_backend_defaults=stores, progress_bars=bars), mode="ephemeral")
    asset = context.data_sources.add_pandas("site").add_dataframe_asset("rows")
    return asset.add_batch_definition_whole_dataframe("all")


def verdicts(suite, frame):
    """Whether each expectation of the suite is met, by its check's name."""
    results = _batches().get_batch({"dataframe": frame}).validate(gx.ExpectationSuite(**suite)).results
    # It only logs an expectation that it cannot load, and reports one that raises as failed.
    assert len(results) == len(suite["expectations"])
    assert [result for result in results if result.exception_info.get("raised_exception") is not False] == []
    return {result.expectation_config.meta["check"]: bool(result.success) for result in results}


def data_docs(validations, project):
    """Build Data Docs from a folder of results, by the manual's program. Returns each page's text, by its suite."""
    shutil.copytree(validations, project / "runs" / "one" / "validations")
    with chdir(project):
        exec(_BUILD_DATA_DOCS, {})
    pages = project / "data-docs" / "gx" / "uncommitted" / "data_docs" / "local_site" / "validations"
    return {".".join(page.relative_to(pages).parts[:-3]): page.read_text("utf-8") for page in pages.rglob("*.html")}
