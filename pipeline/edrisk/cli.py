"""The command line. Each command imports what it needs when it runs, so that --help is quick.

The docstrings and help texts are also docs/reference/commands.md.
"""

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
    seed: Annotated[int, typer.Option(help="The same seed and size give the same patients.")] = 0,
    as_of: AsOf = None,
) -> None:
    """Make a synthetic warehouse, train on it, and score its last night.

    An earlier demo in DIR is replaced, and any other content is refused. The warehouse ends at the as-of and gains no
    rows.

    Its size and shape follow the ED paper's cohort. A hidden severity drives each visit's values, orders and diagnoses,
    and with chance decides its event. How well a model can do is thus a constant of the generator, and no evidence of
    accuracy. The catalogues are model-written, each item goes wrong in one direction only, and arrivals have no seasons
    or surges.
    """
    from edrisk.commands.demo import demo

    demo(folder, visits, seed, as_of)


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The new workspace's folder.")],
    source: Annotated[str, typer.Option(metavar="FOLDER_OR_URL", help="A folder, a file or a database URL.")],
    preset: Annotated[Preset | None, typer.Option(help="Read a well-known schema.")] = None,
) -> None:
    """Create a workspace: a draft of edrisk.toml for the source, and the editable rules.

    It reads up to 50,000 rows of up to 100 tables or sheets, and knows common English and Chinese names. Confirm each
    line that is marked "guess", and fill in each "?". A password in the URL is used once and never stored.

    Peaks, values at discharge, lengths of stay and final diagnoses are not drafted, since they may tell the outcome.
    Joining tables, or a date and a time in two columns, takes a `select`.
    """
    from edrisk.commands.init import init

    init(folder, source, preset)


@app.command()
def check(workspace: Folder = HERE, as_of: AsOf = None) -> None:
    """Read the source without training, and show what would be made of it.

    It also tries each destination, which creates a database's tables and posts nothing to a webhook. It exits with 2 if
    a site or a destination cannot be used, and otherwise with 0, even if events are too few to train.

    It prints no id, and names an unlisted item or term only if ten visits have it. The whole lists are in
    `check/SITE/`, which holds patient data and is replaced by each check.
    """
    from edrisk.commands.check.command import check

    check(workspace, as_of)


@app.command()
def train(
    workspace: Folder = HERE, as_of: AsOf = None, waive: Waive = None, reason: Reason = None, by: By = None
) -> None:
    """Train, evaluate and store a model version. The first sound one is promoted.

    All sites are trained together. A full model needs 20 patients with an event in the training period, and 5 each in
    the validation and test periods. With fewer it stores a provisional model, which only a person can promote.

    It exits with 3 if the model is unsound. That is so if its AUROC within a site and landmark is under 0.55 or within
    chance, if the whole interval of its calibration slope is outside 0.5 to 2, or if that of its odds is over twice or
    under half the truth.

    It warns of a possible leak where one input alone has an AUROC of 0.95, or where a quarter of the events have an
    input that an event follows 95 times in 100. A warning does not stop the first promotion.
    """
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
    """The nightly job: score every visit of the window and publish the risks.

    It uses the most recently promoted model whose training as-of is not after its own. Running an as-of again replaces
    its risks, and the earlier run's record stays. One site's failure does not stop the others.

    A waiver covers every site of the command, so give --site where there are several. --until may be up to 366 days on.
    """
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
    """Score again and again from one process, until SIGTERM or Ctrl-C.

    Ticks are due at round multiples of the interval in UTC, and those that fall due during a slow tick are skipped. The
    next tick follows a promotion or an edit of the settings or red flags; only [resources] needs a restart. A second
    watcher of the same site is refused. On SIGTERM a tick in progress gets 6 seconds, and the exit code is 0.

    A replay skips the as-ofs that are published, so running it again resumes. Its rows are backfills, which notify
    nobody. It exits with 3 if a gate stopped any tick.
    """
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
    """Say whether `edrisk watch` is publishing. Exits with 1 if a site's last tick is stale, stopped or failed.

    A tick is stale after two intervals and a minute. It also exits with 1 if the watcher was ended, if alerts could not
    be stored, or if a destination is behind. When a site is no longer watched, delete `ticks/health/SITE.json` to clear
    its line from the front page.
    """
    from edrisk.commands.health import health

    health(workspace, sites or [])


@app.command()
def explain(
    visit_id: Annotated[str, typer.Argument(help="The source's id of the visit.")],
    workspace: Folder = HERE,
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="The night or tick, or its date. Default: the latest.")
    ] = None,
    site: Annotated[str | None, typer.Option(help="Needed where two sites use the same visit id.")] = None,
    run_id: Annotated[str | None, typer.Option("--run", help="An earlier run that a rerun has replaced.")] = None,
    in_full: Annotated[bool, typer.Option("--all", help="Every column, contribution and value.")] = False,
) -> None:
    """Show a visit's published risk, why, and what has changed since its last score.

    It reads the runs' records, so a source that was corrected since does not change its answer. Brackets hold the entry
    behind a flag or warning, as it was charted. --all also lists the publications that --run can name.

    Of ticks, it has the values and contributions of the last 24, and of any at which a visit at `high` or above was
    new, changed its band, flags or status, or had its alert's peak.
    """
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
    """Score a range of past nights. Run it again to resume.

    Each date is scored at `schedule.nightly_at`, by a model that was trained no later. A date that has a published
    night is skipped, and a gate stops its own night only. The rows are marked as backfills and notify nobody.
    """
    from edrisk.commands.backfill import backfill

    backfill(workspace, first, last, sites or [], replace)


@app.command()
def deliver(
    workspace: Folder = HERE,
    names: Annotated[list[str] | None, typer.Option("--to", metavar="NAME", help="Only this. May be repeated.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Compare a database's whole history, and mend it.")] = False,
    skip: Annotated[str | None, typer.Option(metavar="ID", help="Give up a message that a webhook refuses.")] = None,
) -> None:
    """Bring the databases and webhooks under [deliver] up to date. Exits with 4 while one is behind.

    Every run, tick and backfill delivers too, and `edrisk run` spends up to a minute on it. This command takes as long
    as it needs. A database that is new, emptied or restored catches up by itself. If someone has deleted older rows
    only, use --verify.
    """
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
    """List, promote, roll back, claim, export or import model versions.

    The `current` version scores the runs. The newest sound and undecided one after it is `waiting`, and is scored in
    the shadow; older such ones are `not promoted`. One that is `replaced` or `rolled back` can be promoted again, and
    an `unsound` one never. One that was `trained elsewhere` must be validated first, or claimed if it is your own.
    Decisions are appended to `models/promotions.jsonl`.

    An export is a zip of the fitted models, their rules, a short card and checksums. It holds no patient's row, id or
    time, and only names and terms that ten patients share (ten visits, for a model of release 0.1.0). An outer quantile
    or split point can equal one patient's value, such as the highest age. A model that rests on under 100 patients is
    not exported.
    """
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
    """Judge a stored model on a site's history, and store a version that is adapted to that site.

    The earlier half of the visits sets the calibration, the bands and the gates' profile, and the later half tests the
    result. With under 10 patients with an event in either half, the version is provisional. A version with a warning
    always waits for a person.

    The model keeps what it has learned, its horizon, and its rules for values, items and diagnoses. The site gives the
    landmarks, the schedule, and the rules for events and red flags. An item that the site measures less than half as
    often counts as unknown where it is missing.

    No patient is judged who had arrived by the end of the model's own history. That history is recognised in another
    workspace too, but not if it was sampled there, or if the model is of release 0.1.0.
    """
    from edrisk.commands.train import validate

    validate(workspace, version, site, as_of, waive or [], reason, by)


@app.command()
def monitor(workspace: Folder = HERE, as_of: AsOf = None) -> None:
    """Compare published risks with the outcomes that have matured, and report drift.

    It exits with 0 whatever the verdict, and writes again any report page that was lost. It judges the live scores and
    alerts of the last 365 days, and gives no verdict below 20 patients with an event.

    An input has drifted when the last 28 days differ from the 28 nearest to the training by 0.3 standard deviations and
    4 standard errors. Inputs are read from nights, so a site that only watches has only its risks compared.

    Retraining is due when the whole interval of observed over predicted events is below 0.8 or above 1.25, or that of
    the AUROC is 0.05 below the test period's. It is also due when the risks or a fifth of the inputs have drifted, when
    the model is a year old, and when a provisional model has seen 20 patients with an event. These limits are rules of
    thumb.
    """
    from edrisk.commands.monitor import monitor

    monitor(workspace, as_of)


@app.command()
def upgrade(workspace: Folder = HERE) -> None:
    """Bring an earlier release's risk tables and rule files up to date. Your edits are kept.

    The next night does what it needs of this by itself. Your earlier rule files, with your comments, are kept in
    `rules/before-upgrade/`. Run it again after restoring a night from an older backup.

    Never delete `risk/upgrade-in-progress/`. After a kill it holds the risk tables, and the next night or upgrade
    finishes the work.
    """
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
    folds: Annotated[int, typer.Option(min=2, max=20, help="Folds of the cross-validation.")] = 5,
    repeats: Annotated[int | None, typer.Option(min=1, max=20, help="Default: 3, fewer for many rows.")] = None,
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

    Options that take a column, a value or a model may be repeated. A column is named by its header, its position from
    1, or `last`. A file needs ten patients of each outcome, and may have up to 500 MB, 500,000 rows, 1,000 columns, 20
    million cells and 300 variables. A workspace is sampled down to 80,000 landmarks.

    The folds are stratified and keep each patient on one side. Without --group, the id is found by its name or by rows
    that share a sex and age. Identical rows count once. Risks are not recalibrated, and a row is called a case above
    50%. Two models differ clearly when the paired interval of the AUROC leaves out 0 and Nadeau and Bengio's corrected
    t-test gives p < 0.05, with no adjustment for the number of tests.

    Ids, dates and columns named for the follow-up are left out, as is a column with an AUROC of 0.95 alone (0.99 for a
    number). Lesser suspects are used with a warning. Clinical free text is read by the term rules. A file's models use
    no clinical prior.

    With --test-file, everything is learned from FILE, and columns are matched by name. Patients of FILE are left out of
    the test. A used column that is absent, or that seems to have another unit or other codes, is an error.

    It writes report.html, which hides small counts, and metrics.csv, which has a row per model. metrics_detail.csv adds
    the second file and the sites. A workspace's report also shows the ED paper's protocol, which uses hindsight and is
    no model's accuracy in service.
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
    """Write the views to a catalog of your own, for a workspace that you mount under another path.

    It replaces FILE only if that holds nothing but these views. DuckDB 1 sees only the kinds of file that existed when
    the catalog was written, so write it again after the first tick, alert or outcome.
    """
    from edrisk.commands.sql import catalog

    catalog(workspace, target)


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT over risk_scores and the other views.")],
    workspace: Folder = HERE,
    output: Annotated[Format, typer.Option("--format", help="How to print the result.")] = Format.table,
) -> None:
    """Query the published risks.

    It reads only the files behind the views, and writes nothing. Times are shown and read in the workspace's
    `timezone`. In CSV, text that a spreadsheet would run as a formula gets a ' in front; JSON has the exact text.
    """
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
