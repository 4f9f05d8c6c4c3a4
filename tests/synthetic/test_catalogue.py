"""The product's rules read the catalogues as they were meant."""

import tomllib

import polars as pl
import pytest

from edrisk.clean.rules import Rules
from edrisk.core.resources import RULES
from edrisk.synthetic import catalogue
from edrisk.text.events import EventRules
from edrisk.values.results import NO_RESULT, ValueRules
from edrisk.values.vocabulary import Vocabulary


@pytest.fixture(scope="module")
def read_values(synthetic, lab_results):
    observations = synthetic["emg_observation"].with_columns(specimen=pl.lit(None, pl.String))
    rows = pl.concat(
        table.group_by("specimen", "unit", label="item", text="value").len() for table in (lab_results, observations)
    )
    labels = Vocabulary.load(RULES).resolve(rows.select("label", "specimen", "unit").unique())
    values = ValueRules.load(RULES).read(rows["text"], None, "the synthetic warehouse").drop("unit")
    return rows.join(labels, on=["label", "specimen", "unit"], nulls_equal=True).join(values, on="text")


def test_the_275_lab_items_are_known_and_only_the_two_of_bicarbonate_are_pooled(read_values):
    labs = read_values.drop_nulls("specimen")
    assert labs["is_known"].all()
    assert labs["item"].n_unique() == 274
    assert set(labs.filter(item="bicarbonate")["label"]) == {"Bicarbonate", "Total carbon dioxide"}


def test_only_haemolysed_values_are_unread_and_none_is_impossible(read_values):
    assert read_values.drop_nulls("reason").select("text", "reason").unique().rows() == [("haemolysed", NO_RESULT)]
    number = pl.col("number") * pl.col("factor") + pl.col("offset")
    assert read_values.filter(pl.col("lowest").is_not_null())["len"].sum() > 1_000_000
    assert read_values.filter(~number.is_between("lowest", "highest"))["label"].unique().to_list() == []


def test_402_drugs_are_ordered(synthetic):
    ordered = synthetic["emg_order"].filter(order_type="medication")["clinical_record"].unique()
    assert ordered.str.extract(r"^(.+?) [\d.]+").drop_nulls().n_unique() == len(catalogue.read("drugs")) == 402


def test_891_diagnosis_strings_merge_to_about_405_of_which_about_18_are_common(outcomes):
    strings = outcomes["diagnosis"].str.extract_all("[^;；,]+").explode().str.strip_chars()
    assert strings.drop_nulls().n_unique() == 891
    terms = Rules.load(RULES).terms.split(outcomes["diagnosis"].drop_nulls().unique())
    assert terms["term"].n_unique() == pytest.approx(405, abs=8)
    listed = outcomes.with_columns(class_size=pl.len().over("is_case")).join(
        terms, left_on="diagnosis", right_on="text"
    )
    shares = listed.group_by("term", "is_case").agg(share=pl.len() / pl.col("class_size").first())
    assert shares.filter(pl.col("share") > 0.05)["term"].n_unique() == pytest.approx(18, abs=2)


def test_events_and_decoys_are_classed_as_meant(synthetic, record_kinds):
    records = synthetic["emg_order"]["clinical_record"].unique()
    assert set(record_kinds["clinical_record"]) <= set(records)
    texts = synthetic["emg_order"].filter(order_type="record")["clinical_record"].unique()
    found = EventRules.load(RULES).classify(texts).select("text", "kind").drop_nulls()
    assert dict(found.rows()) == dict(record_kinds.drop_nulls().rows())


def test_only_complaints_of_arrest_are_read_as_arrest(outcomes):
    in_arrest = EventRules.load(RULES).arrived_in_arrest(outcomes["complaint"].unique())["text"]
    assert set(in_arrest) == set(outcomes.filter(pl.col("event_at") == pl.col("arrived_at"))["complaint"])


def test_a_cardiac_minority_has_most_fuzzy_indicators(synthetic, read_values):
    def names(indicator):
        conditions = [condition for state in indicator.get("states", []) for condition in state["when"]]
        return [name for condition in conditions for key in ("absent", "items") for name in condition.get(key, [])]

    indicators = tomllib.loads((RULES / "fuzzy.toml").read_text(encoding="utf-8"))["indicators"]
    item_of = read_values.filter(pl.col("specimen").is_null()).select("label", "item").unique()
    observed = synthetic["emg_observation"].rename({"item": "label"}).join(item_of, on="label")
    known = observed.group_by("visit_id").agg(
        pl.col("item").is_in(names(indicator)).any().alias(name) for name, indicator in indicators.items()
    )
    # Everyone also has an age and a heart rate.
    counts = known.drop("visit_id").sum_horizontal() + 2
    assert 0.1 < (counts >= 8).mean() < 0.25
    assert counts.max() == 15
