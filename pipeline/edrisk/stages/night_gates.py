"""The gates of a night. Each returns the counts of its checks, or raises GateStop."""

from datetime import timedelta

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from edrisk.core.storage import read_json, write_json
from edrisk.gates import arrivals, census, clocks, item_shifts, key_inputs, placeholders
from edrisk.gates.casualties import casualty_facts, find_casualties, set_aside
from edrisk.gates.facts import Fact, amount, fault, outside_0_1, own_frames, rate, share
from edrisk.gates.feeds import feed_facts
from edrisk.gates.half_days import half_day_facts
from edrisk.gates.judge import judge
from edrisk.gates.previous_nights import previous_risks
from edrisk.gates.rates import count_faults, rate_facts
from edrisk.gates.repeats import repeat_facts
from edrisk.gates.risk_level import RECENT_NIGHTS, low_risk_facts, spread_facts
from edrisk.gates.scope import Stretch, look_at
from edrisk.gates.silence import silence_facts
from edrisk.gates.stage_facts import imputation_faults, unusable
from edrisk.gates.staged_tables import staged_tables
from edrisk.runtime.engine import connect_again
from edrisk.runtime.threads import meanwhile
from edrisk.schemas.profile import Profile
from edrisk.settings.base import format_duration
from edrisk.workspace import artifacts
from edrisk.workspace.run import Counts, Run
from edrisk.workspace.versions.card import changed_rules


def extraction(run: Run, site: str) -> Counts:
    """Hold the window's rows against the site's profile, and store the due visits, casualties and fault rates."""
    assert run.plan.window_start
    profile = Profile.model_validate(run.card.sites[site].profile)
    with artifacts.STAGED.connect(run, site) as db:
        stretch = look_at(db, run.plan.window_start, run.plan.as_of)
        casualties = find_casualties(db, profile, stretch)
        artifacts.CASUALTIES.write(casualties.select("visit_id"), run, site)
        rates = _source_facts(db, run, site, profile, stretch, casualties)
        facts = {
            **rates,
            "unclosed": [_unclosed(db)],
            "model": _model_facts(run),
        }
        due = db.sql(
            """SELECT visit_id, event_at IS NULL AND unscored_because IS NULL AS needs_risk
            FROM stays WHERE left_out_at IS NULL AND abandoned_at IS NULL
            UNION ALL SELECT visit_id, false FROM unplaced_visits
            UNION ALL SELECT visit_id, false FROM visits ANTI JOIN emg_visit USING (visit_id)
            WHERE left_out_at IS NULL"""
        )
        artifacts.DUE_VISITS.write(due.pl(), run, site)
        tables = staged_tables(db, run)
    write_json(
        artifacts.FAULT_RATES.path(run, site), {name: rates[name] for name in ("unscored", "unmeasured", "new_wording")}
    )
    return judge(run, "extraction", site, {**facts, **tables})


def _source_facts(
    db: DuckDBPyConnection, run: Run, site: str, profile: Profile, stretch: Stretch, casualties: pl.DataFrame
) -> dict[str, list[Fact]]:
    """Casualties count as arrivals and as present. Everything else is judged on the other patients."""
    times, present, total = arrivals.arrival_times(db), census.count_present(db), len(db.table("stays"))
    silences = silence_facts(db, times, profile, stretch)

    def of_the_items() -> dict[str, list[Fact]]:
        look_at(other, stretch.since, stretch.until)
        with set_aside(other, casualties, stretch):
            return _item_facts(other, run, profile, stretch)

    # Planning takes most of a night's queries' time, and a connection plans on one core.
    with connect_again(db) as other, meanwhile(of_the_items) as item_facts, set_aside(db, casualties, stretch):
        feeds = feed_facts(db, times, profile, stretch)
        facts = {
            **feeds,
            **clocks.delay_facts(db, profile, stretch.hours),
            "arrivals": arrivals.arrival_facts(times, profile.arrivals, stretch, arrivals.hours_of_silence(db)),
            "silences": silences,
            "casualties": casualty_facts(casualties, total),
            "daily_rhythm": arrivals.rhythm_facts(times, profile.arrivals, stretch),
            "half_days": half_day_facts(db, run.settings, site, stretch, profile.clocks, casualties["visit_id"]),
            "future_rows": clocks.future_facts(db, run),
            "moved_arrivals": clocks.moved_facts(db, run, site),
            "key_inputs": key_inputs.key_input_facts(db, profile, stretch, feeds),
            "repeats": repeat_facts(db, profile, stretch),
            "constant_age": placeholders.age_facts(db),
            "constant_items": placeholders.constant_facts(db, profile),
            **item_facts(),
        }
        return facts | {"present": census.present_facts(db, run, site, profile, stretch, present, facts["orphans"])}


def _item_facts(db: DuckDBPyConnection, run: Run, profile: Profile, stretch: Stretch) -> dict[str, list[Fact]]:
    counted = count_faults(db, profile)
    return {
        **rate_facts(counted, profile),
        **item_shifts.presence_facts(counted["has_item"], profile, stretch.hours),
        "item_levels": item_shifts.level_facts(db, profile, stretch),
        "outlying_values": placeholders.outlying_facts(db, profile, stretch),
        "new_items": item_shifts.new_item_facts(db, profile, run.card.items),
    }


def _unclosed(db: DuckDBPyConnection) -> Fact:
    crossed, total = db.sql("SELECT count(abandoned_at), count(*) FROM stays").fetchall()[0]
    return share("emg_visit", crossed, total, "open beyond the site's longest stay")


def _model_facts(run: Run) -> list[Fact]:
    card, own, stored = run.card, run.workspace.rules, run.workspace.stored_rules(run.card.version)
    days = (run.plan.as_of - card.as_of) / timedelta(days=1)
    edited = [name for name in changed_rules(stored, own) if (own / name).is_file()]
    trained, wanted = (format_duration(outcome.horizon) for outcome in (card.outcome, run.settings.outcome))
    return [
        amount("age in days", days, f"The model was trained {days:.0f} days before this night."),
        amount("rules", len(edited), f"Rule files that differ from the model's: {', '.join(edited) or 'none'}."),
        amount("horizon", int(trained != wanted), f"The model's horizon is {trained}; edrisk.toml says {wanted}."),
    ]


def _rates(run: Run, site: str, name: str) -> dict[str, list[Fact]]:
    return {name: read_json(artifacts.FAULT_RATES.path(run, site))[name]}


def _due_visits(run: Run, site: str) -> pl.DataFrame:
    """The window's visits, found apart from the roster that they are held against."""
    return artifacts.DUE_VISITS.read(run, site)


def _mismatches(due: pl.DataFrame, found: pl.DataFrame) -> int:
    """The visits that are not in both frames exactly once and alike."""
    tally = pl.concat([due.with_columns(side=1), found.with_columns(side=-1)]).group_by(due.columns).agg(pl.sum("side"))
    return tally.filter(pl.col("side") != 0)["visit_id"].n_unique()


def snapshots(run: Run, site: str) -> Counts:
    """Check that each visit that needs a risk has one snapshot, from before its event and not after the as-of."""
    rows, moment = artifacts.SNAPSHOTS.read(run).rows, pl.col("moment")
    due = _due_visits(run, site).filter("needs_risk").select("visit_id")
    too_late = rows.filter((moment > run.plan.as_of) | (pl.col("event_at") <= moment))
    faults = [
        fault("roster", _mismatches(due, rows.select("visit_id")), "Visits without exactly one snapshot"),
        fault("hindsight", len(too_late), "Snapshots taken after their event or the as-of"),
    ]
    return judge(run, "snapshots", site, {**own_frames(*faults), "snapshots": rows, **_rates(run, site, "unscored")})


def imputation(run: Run, site: str) -> Counts:
    """Check that no value is left missing or was changed, and how many visits have no measurement at all."""
    # Here, because under Airflow each gate is a process, and the others need no model.
    from edrisk.workspace.versions.store import load_scorer

    screen = load_scorer(run.workspace, run.card.version).recipe.screen
    table = screen.transform(artifacts.SNAPSHOTS.read(run))
    faults = imputation_faults(table, artifacts.COMPLETED.read(run))
    return judge(run, "imputation", site, {**own_frames(*faults), **_rates(run, site, "unmeasured")})


def diagnoses(run: Run, site: str) -> Counts:
    """Check that the components are numbers, and how many visits have only unfamiliar terms."""
    faults = [fault("components", unusable(np.load(artifacts.COMPONENTS.path(run))), "Components that are not numbers")]
    return judge(run, "diagnoses", site, {**own_frames(*faults), **_rates(run, site, "new_wording")})


def scoring(run: Run, site: str) -> Counts:
    """Check that each due visit has one row, and that the risks' range, spread and level are plausible."""
    table = artifacts.RISKS.read(run)
    found = table.select("visit_id", needs_risk=pl.col("risk").is_not_null())
    scored = table.drop_nulls("risk")
    risks = scored["risk"].to_numpy()
    others = artifacts.MODEL_SCORES.read(run)["risk"].to_numpy()
    published = scored.select("risk", *(f"risk_{name}" for name in run.card.published_models)).to_numpy()
    outside = outside_0_1(published) or outside_0_1(others)
    faults = [
        fault("score_counts", _mismatches(_due_visits(run, site), found), "Visits without exactly one score"),
        fault("risks", outside, "Risks outside (0, 1)"),
    ]
    high = int((risks >= run.card.bands.high).sum())
    # Casualties of whom the same little is known have the same risk, and it may be small.
    ordinary = scored.join(artifacts.CASUALTIES.read(run, site), on="visit_id", how="anti")
    return judge(
        run,
        "scoring",
        site,
        {
            **own_frames(*faults),
            "spread": spread_facts(run.card, ordinary),
            "low_risks": low_risk_facts(run, site, ordinary),
            "high_risks": [rate("risk", high, len(risks), _expected_high_share(run, site), "high or very high")],
            "scores": table,
            "risk_scores": table,
        },
    )


def _expected_high_share(run: Run, site: str) -> float:
    """The alert budget, or what recent nights had if that is more, as it can be under fixed thresholds."""
    previous = previous_risks(run, site, RECENT_NIGHTS)
    budget = run.settings.bands.alert_budget.high
    if not previous:
        return budget
    recent = pl.concat(risks.select("risk") for risks in previous.values())
    return max(budget, recent.select((pl.col("risk") >= run.card.bands.high).mean()).item() or 0)
