"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import logging
import os
import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from edrisk.core import redaction
from edrisk.core.errors import EdriskError
from edrisk.core.interrupts import is_interrupt
from edrisk.runtime import process

app = typer.Typer(
    help="Nightly risk of sudden death for emergency-department patients. Decision support, not a certified device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _within_its_limits(workspace: Path) -> Path:
    from edrisk.runtime import limits

    limits.apply(workspace)
    return workspace


Folder = Annotated[
    Path,
    typer.Option(
        "--workspace", "-w", envvar="EDRISK_WORKSPACE", help="The workspace's folder.", callback=_within_its_limits
    ),
]
AsOf = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Nothing after this time exists, as in 2026-03-01T02:00. Default: now."),
]
Waive = Annotated[
    list[str] | None, typer.Option(metavar="CHECK", help="Let this check fail without stopping. May be repeated.")
]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why; it is recorded with your name.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who decided. Default: your login.")]
Sites = Annotated[list[str] | None, typer.Option("--site", help="Only this site. May be repeated.")]
HERE = Path()


class Preset(StrEnum):
    """The well-known schemas that `init` can read."""

    mimic = "mimic-iv-ed"
    omop = "omop"


class Action(StrEnum):
    """What `models` can do to a version."""

    promote = "promote"
    rollback = "rollback"
    claim = "claim"
    export = "export"
    import_ = "import"


class Format(StrEnum):
    """How `sql` prints its result."""

    table = "table"
    csv = "csv"
    json = "json"


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put the workspace.")] = Path("demo"),
    visits: Annotated[int, typer.Option(help="How many synthetic visits to make.")] = 19_044,
    seed: int = 0,
    as_of: AsOf = None,
) -> None:
    """Make a synthetic warehouse, train on it, and score its last night."""
    from edrisk.commands.demo import demo

    demo(folder, visits, seed, as_of)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The new workspace's folder.")],
    source: Annotated[str, typer.Option(metavar="FOLDER_OR_URL", help="A folder, a file or a database URL.")],
    preset: Annotated[Preset | None, typer.Option(help="Read a well-known schema.")] = None,
) -> None:
    """Create a workspace: a draft of edrisk.toml for the source, and the editable rules."""
    from edrisk.commands.init import init

    init(folder, source, preset)


@app.command()
def check(workspace: Folder = HERE, as_of: AsOf = None) -> None:
    """Read the source without training, and show what would be made of it."""
    from edrisk.commands.check.command import check

    check(workspace, as_of)


@app.command()
def train(
    workspace: Folder = HERE, as_of: AsOf = None, waive: Waive = None, reason: Reason = None, by: By = None
) -> None:
    """Train, evaluate and store a model version. The first sound one is promoted."""
    from edrisk.commands.train import train

    train(workspace, as_of, waive or [], reason, by)


@app.command()
def run(
    workspace: Folder = HERE,
    as_of: AsOf = None,
    sites: Sites = None,
    waive: Waive = None,
    reason: Reason = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Keep the waiver through this day.")] = None,
    by: By = None,
) -> None:
    """The nightly job: score every visit of the window and publish the risks."""
    from edrisk.commands.night import night

    night(workspace, as_of, sites or [], waive or [], reason, until, by)


@app.command()
def watch(
    workspace: Folder = HERE,
    every: Annotated[
        str | None, typer.Option(metavar="INTERVAL", help="As in 30s, 5m or 1h. Default: [watch] every, else 5m.")
    ] = None,
    sites: Sites = None,
    first: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Replay the past from this as-of, without waiting.")
    ] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="TIME", help="The replay's last as-of.")] = None,
) -> None:
    """Score again and again from one process, until SIGTERM or Ctrl-C."""
    # The libraries take seconds to import, and until then there is nothing to wind down.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
    from edrisk.commands.watch import watch

    watch(workspace, every, sites or [], first, last)


@app.command()
def gates(
    out: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder. It will hold patients' rows.")],
    workspace: Folder = HERE,
    as_of: AsOf = None,
    sites: Sites = None,
    training: Annotated[bool, typer.Option("--training", help="A training's gates, in place of a night's.")] = False,
    through: Annotated[str, typer.Option(metavar="GATE", help="End after this gate.")] = "scoring",
) -> None:
    """Try the gates without publishing, and write each suite with the frame that it judged."""
    from edrisk.commands.gates import gates

    gates(workspace, out, as_of, sites or [], through, is_training=training)


@app.command()
def health(workspace: Folder = HERE, sites: Sites = None) -> None:
    """Say whether `edrisk watch` is publishing. Exits with 1 if a site's last tick is stale, stopped or failed."""
    from edrisk.commands.health import health

    health(workspace, sites or [])


@app.command()
def explain(
    visit_id: str,
    workspace: Folder = HERE,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="The night or tick, or its date. Default: the latest.")
    ] = None,
    site: Annotated[str | None, typer.Option(help="Needed where two sites use the same visit id.")] = None,
    run_id: Annotated[str | None, typer.Option("--run", help="An earlier run that a rerun has replaced.")] = None,
    in_full: Annotated[bool, typer.Option("--all", help="Every column, contribution and value.")] = False,
) -> None:
    """Show a visit's published risk, why, and what has changed since its last score."""
    from edrisk.commands.explain import explain

    explain(workspace, visit_id, as_of, site, run_id, in_full=in_full)


@app.command()
def backfill(
    first: Annotated[str, typer.Option("--from", metavar="DATE", help="The first night.")],
    last: Annotated[str, typer.Option("--to", metavar="DATE", help="The last night, inclusive.")],
    workspace: Folder = HERE,
    sites: Sites = None,
    replace: Annotated[bool, typer.Option("--replace", help="Also redo published nights, live ones too.")] = False,
) -> None:
    """Score a range of past nights. Run it again to resume."""
    from edrisk.commands.backfill import backfill

    backfill(workspace, first, last, sites or [], replace)


@app.command()
def deliver(
    workspace: Folder = HERE,
    names: Annotated[list[str] | None, typer.Option("--to", metavar="NAME", help="Only this. May be repeated.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Compare a database's whole history, and mend it.")] = False,
    skip: Annotated[str | None, typer.Option(metavar="ID", help="Give up a message that a webhook refuses.")] = None,
) -> None:
    """Bring the databases and webhooks under [deliver] up to date. Exits with 4 while one is behind."""
    from edrisk.commands.deliver import deliver

    deliver(workspace, names or [], verify, skip)


@app.command()
def models(
    action: Annotated[Action | None, typer.Argument(help="Without one, the versions are listed.")] = None,
    version: Annotated[str | None, typer.Argument(help="The version to act on, or the file to import.")] = None,
    file: Annotated[Path | None, typer.Argument(help="The file to export to.")] = None,
    workspace: Folder = HERE,
    reason: Reason = None,
    by: By = None,
) -> None:
    """List, promote, roll back, claim, export or import model versions."""
    from edrisk.commands.models import export, import_file, models

    if action == Action.export:
        return export(workspace, version, file)
    if file:
        raise EdriskError(f"`edrisk models {action}` takes one argument, and {file} is a second.")
    if action == Action.import_:
        return import_file(workspace, version)
    return models(workspace, action, version, reason, by)


@app.command()
def validate(
    version: Annotated[str, typer.Argument(help="A version that `edrisk models` lists.")],
    workspace: Folder = HERE,
    site: Annotated[str | None, typer.Option(help="Needed where the workspace has several.")] = None,
    as_of: AsOf = None,
    waive: Waive = None,
    reason: Reason = None,
    by: By = None,
) -> None:
    """Judge a stored model on a site's history, and store a version that is adapted to that site."""
    from edrisk.commands.train import validate

    validate(workspace, version, site, as_of, waive or [], reason, by)


@app.command()
def monitor(workspace: Folder = HERE, as_of: AsOf = None) -> None:
    """Compare published risks with the outcomes that have matured, and report drift."""
    from edrisk.commands.monitor import monitor

    monitor(workspace, as_of)


@app.command()
def upgrade(workspace: Folder = HERE) -> None:
    """Bring an earlier release's risk tables and rule files up to date. Your edits are kept."""
    from edrisk.commands.upgrade import upgrade

    upgrade(workspace)


def _of_a_file(*names: str, metavar: str | None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=f"FILE: {help}", show_default=False)


def _of_a_test(*names: str, metavar: str | None, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False, rich_help_panel="A second file")


@app.command()
def study(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="A cohort's file, such as CSV or Excel.")] = None,
    workspace: Folder = HERE,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: NAME-study, or the workspace's reports/study.")
    ] = None,
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only these models. Default: all.")] = None,
    folds: Annotated[int, typer.Option(min=2, max=20)] = 5,
    repeats: Annotated[int | None, typer.Option(min=1, max=20, help="Default: 3 to 1, by the cohort's size.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=10**9, help="Default: 0, or the workspace's.")] = None,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Shuffle the outcomes: AUROCs should be 0.5.")] = False,
    by_site: Annotated[bool, typer.Option("--by-site", help="Also hold out each site in turn.")] = False,
    as_of: AsOf = None,
    most_rows: Annotated[int | None, typer.Option(min=100, help="Sample a larger workspace down to this.")] = None,
    target: Annotated[str | None, _of_a_file(metavar="COLUMN", help="the outcome's name, position or `last`.")] = None,
    positive: Annotated[
        list[str] | None, _of_a_file(metavar="VALUE", help='what a case is: 3, or 1,2 or ">0".')
    ] = None,
    ignore: Annotated[list[str] | None, _of_a_file(metavar="COLUMN", help="leave it out; or a range, as 3-7.")] = None,
    keep: Annotated[list[str] | None, _of_a_file(metavar="COLUMN", help="use it, though it looks like a leak.")] = None,
    group: Annotated[str | None, _of_a_file(metavar="COLUMN", help="the patient's id.")] = None,
    site: Annotated[str | None, _of_a_file(metavar="COLUMN", help="the row's hospital; never an input.")] = None,
    count_duplicates: Annotated[
        bool, _of_a_file("--count-duplicates", metavar=None, help="identical rows are different patients.")
    ] = False,
    missing: Annotated[list[str] | None, _of_a_file(metavar="[COLUMN=]VALUE", help="a placeholder.")] = None,
    categorical: Annotated[list[str] | None, _of_a_file(metavar="COLUMN", help="its numbers are codes.")] = None,
    numeric: Annotated[list[str] | None, _of_a_file(metavar="COLUMN", help="its few values are amounts.")] = None,
    fuzzy: Annotated[Path | None, _of_a_file(metavar="TOML", help="maps columns onto the fuzzy indicators.")] = None,
    header: Annotated[bool | None, _of_a_file("--header/--no-header", metavar=None, help="its first row.")] = None,
    names: Annotated[str | None, _of_a_file(metavar="A,B,…", help="names for all its columns.")] = None,
    encoding: Annotated[str | None, _of_a_file(metavar="NAME", help="such as cp1252. Default: utf-8.")] = None,
    sheet: Annotated[str | None, _of_a_file(metavar="NAME", help="Default: the first sheet.")] = None,
    decimal: Annotated[Literal[".", ","] | None, _of_a_file(metavar="MARK", help="where 1,200 is unclear.")] = None,
    test_file: Annotated[Path | None, _of_a_test(metavar="SECOND", help="Learn from FILE, and judge on this.")] = None,
    test_positive: Annotated[list[str] | None, _of_a_test(metavar="VALUE", help="Its cases, if coded anew.")] = None,
    test_names: Annotated[str | None, _of_a_test(metavar="A,B,…", help="FILE's names for all its columns.")] = None,
    test_as_is: Annotated[
        list[str] | None, _of_a_test(metavar="COLUMN", help="Its patients differ in this, and not its unit.")
    ] = None,
    test_header: Annotated[
        bool | None, _of_a_test("--test-header/--no-test-header", metavar=None, help="Its first row.")
    ] = None,
    test_encoding: Annotated[str | None, _of_a_test(metavar="NAME", help="Default: as --encoding.")] = None,
    test_sheet: Annotated[str | None, _of_a_test(metavar="NAME", help="Default: as --sheet.")] = None,
    test_decimal: Annotated[Literal[".", ","] | None, _of_a_test(metavar="MARK", help="Default: its own.")] = None,
) -> None:
    """Compare the papers' methods by cross-validation, on a workspace's sources or on FILE with --target.

    Options that take a column, a value or a model may be repeated.
    """
    given = {
        name for name in context.params if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"
    }
    of_a_workspace = {"workspace", "as_of", "most_rows"}
    of_both = {"file", "out", "model", "folds", "repeats", "seed", "shuffle", "by_site"}
    if misplaced := sorted(given & of_a_workspace if file else given - of_a_workspace - of_both):
        option = f"--{misplaced[0].replace('_', '-')}"
        raise EdriskError(f"{option} does not go with a FILE." if file else f"{option} needs a FILE to study.")
    if file and target is None:
        raise EdriskError("Name the file's outcome with --target COLUMN. To study a workspace, use -w DIR instead.")
    if not test_file and (stray := sorted(name for name in given if name.startswith("test_"))):
        raise EdriskError(f"--{stray[0].replace('_', '-')} needs a --test-file.")
    if by_site and test_file:
        raise EdriskError("--by-site and --test-file are two studies. Run them one after the other.")
    if by_site and file and site is None:
        raise EdriskError("--by-site needs the file's site column. Name it with --site COLUMN.")

    from edrisk.commands.study import FileOptions, Request, study_file, study_workspace

    request = Request(out, model or [], folds, repeats, seed, shuffle, by_site)
    if file is None or target is None:
        return study_workspace(workspace, as_of, most_rows, request)
    options: dict[str, Any] = {name: context.params[name] for name in given - of_both}
    options |= {"fuzzy": fuzzy, "test_file": test_file}
    return study_file(file, FileOptions(**options), request)


@app.command()
def catalog(
    target: Annotated[Path, typer.Argument(metavar="FILE", help="The DuckDB file to create.")], workspace: Folder = HERE
) -> None:
    """Write the views to a catalog of your own, for a workspace that you mount under another path."""
    from edrisk.commands.sql import catalog

    catalog(workspace, target)


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT over risk_scores and the other views.")],
    workspace: Folder = HERE,
    output: Annotated[Format, typer.Option("--format")] = Format.table,
) -> None:
    """Query the published risks."""
    from edrisk.commands.sql import sql

    sql(workspace, query, output)


class _Stderr(logging.StreamHandler):
    """Looks stderr up for each line, because the progress bars replace it while they are shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def main() -> None:
    """Run the command. A failure ends in a message on stderr and its exit code, with no traceback unless debugging."""
    process.tune_process()
    log = logging.getLogger("edrisk")
    log.handlers, log.propagate = [_Stderr()], False
    log.setLevel(logging.INFO)
    try:
        app()
    except EdriskError as error:
        if redaction.is_debugging():
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(EdriskError.exit_code)
    except Exception as error:
        if is_interrupt(error):
            sys.exit(128 + signal.SIGINT)
        if redaction.is_debugging():
            raise
        sys.exit(f"Error: {redaction.describe(error)}")
