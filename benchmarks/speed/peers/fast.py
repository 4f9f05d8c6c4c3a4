"""The ED paper's recipe in Polars, miceforest, faiss and LightGBM, with models of the same size as edrisk's."""

import warnings
from pathlib import Path

import faiss
import miceforest
import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.speed.peers.paper import RATIOS

TREES = {"max_bin": 63, "random_state": 0, "verbose": -1}
BOOSTING = {"n_estimators": 200, "learning_rate": 0.05, "num_leaves": 8, "reg_lambda": 10, "colsample_bytree": 0.5}
FOREST = {"n_estimators": 150, "num_leaves": 128, "min_child_samples": 15, "subsample": 0.632, "subsample_freq": 1}


def read(folder: Path, landmark: str, horizon: str, events: list[str]) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """As `paper.read`."""
    visits, tests, results, orders, observations = (
        pl.scan_parquet(folder / f"{name}.parquet").with_columns((cs.ends_with("_at") & cs.string()).str.to_datetime())
        for name in ("emg_visit", "lab_master", "lab_result", "emg_order", "emg_observation")
    )
    moment, item = pl.col("moment"), pl.col("item")
    first_events = orders.filter(pl.col("clinical_record").is_in(events)).group_by("visit_id")
    visits = (
        visits.join(first_events.agg(event_at=pl.min("ordered_at")), on="visit_id", how="left")
        .with_columns(moment=pl.col("arrived_at").dt.offset_by(landmark))
        .filter((pl.min_horizontal("event_at", "departed_at") > moment).fill_null(True))
        .with_columns(has_event=(pl.col("event_at") <= moment.dt.offset_by(horizon)).fill_null(False))
        .sort("visit_id")
        .collect()
    )
    labs = results.join(tests, on="test_id").select(
        "visit_id",
        item=pl.concat_str(item, cs.by_name("specimen", require_all=False), separator=" ", ignore_nulls=True),
        value="value",
        taken_at="collected_at",
        known_at="resulted_at",
    )
    charted = observations.select("visit_id", "item", "value", taken_at="observed_at", known_at="observed_at")
    last = (
        pl.concat([labs, charted], how="vertical_relaxed")
        .join(visits.lazy().select("visit_id", "moment"), on="visit_id")
        .filter(pl.col("known_at") <= moment)
        .group_by("visit_id", "item")
        .agg(pl.col("value").max_by("taken_at"))
        .collect(engine="streaming")
    )
    wide = last.pivot("item", index="visit_id", values="value", sort_columns=True)
    table = visits.select(cs.by_name("visit_id", "age", "sex", "triage_level", require_all=False))
    table = table.join(wide, on="visit_id", how="left", maintain_order="left").drop("visit_id")
    # LightGBM refuses punctuation in a name.
    table = pl.DataFrame(_typed(column).alias(f"v{n}") for n, column in enumerate(table))

    texts = [pl.lit(""), cs.by_name("complaint", require_all=False)]
    if "diagnosis" in visits:
        texts.append(pl.when(pl.col("diagnosed_at") <= moment).then("diagnosis"))
    term = pl.concat_str(texts, separator=";", ignore_nulls=True).str.to_lowercase().str.extract_all("[^;；,]+")
    said = (
        visits.select("visit_id", term=term).explode("term").with_columns(pl.col("term").str.strip_chars(), is_said=1)
    )
    terms = said.drop_nulls().unique().pivot("term", index="visit_id", values="is_said", sort_columns=True)
    terms = visits.select("visit_id").join(terms, on="visit_id", how="left", maintain_order="left").fill_null(0)
    index = visits["visit_id"].to_list()
    return (
        table.to_pandas().set_axis(index),
        terms.to_pandas().drop(columns="visit_id").set_axis(index),
        pd.Series(visits["has_event"].to_numpy(), index),
    )


def _typed(texts: pl.Series) -> pl.Series:
    texts = texts.cast(pl.String)
    numbers = texts.str.strip_chars("<> ").cast(pl.Float32, strict=False)
    return numbers if numbers.count() > texts.count() / 2 else texts.cast(pl.Categorical)


def undersample(matrix: np.ndarray, y: np.ndarray) -> dict[int, np.ndarray]:
    """By ratio, the cases' rows and the control nearest to each centre."""
    cases, controls, samples = np.flatnonzero(y), np.flatnonzero(y == 0), {}
    for ratio in RATIOS:
        if (k := ratio * len(cases)) <= len(controls):
            kmeans = faiss.Kmeans(matrix.shape[1], k, niter=10, min_points_per_centroid=1)
            kmeans.train(matrix[controls])
            samples[ratio] = np.append(cases, controls[faiss.knn(kmeans.centroids, matrix[controls], 1)[1]])
    return samples


class Recipe:
    def fit(self, table: pd.DataFrame, terms: pd.DataFrame, y: np.ndarray) -> "Recipe":
        table = table.loc[:, (table.isna().mean() < 0.8) & (table.nunique() > 1)]
        common = {name: _common(table[name]) for name in table.select_dtypes("category")}
        self.categories = {name: words for name, words in common.items() if len(words) > 1}
        self.variables = [name for name in table if name in self.categories or name not in common]
        with warnings.catch_warnings(action="ignore"):
            # One pass, with the models' own predictions: its default of mean matching adds noise on purpose.
            self.imputer = miceforest.ImputationKernel(self._screened(table), mean_match_candidates=0, random_state=0)
            self.imputer.mice(1)
        self.terms = terms.columns[terms.groupby(y).mean().max() > 0.05]
        self.pca = PCA(0.98).fit(terms[self.terms]) if len(self.terms) else None
        self.scaler = StandardScaler()
        matrix = self.scaler.fit_transform(self._joined(self.imputer.complete_data(), terms))
        by_node = min(1, 1.5 / np.sqrt(matrix.shape[1]))
        forest = LGBMRegressor(boosting_type="rf", feature_fraction_bynode=by_node, reg_lambda=1, **FOREST, **TREES)
        self.models: dict[tuple[str, int | None], BaseEstimator] = {("rf", None): forest.fit(matrix, y)}
        for ratio, rows in ({None: slice(None)} | undersample(matrix, y)).items():
            self.models["lr", ratio] = LogisticRegression(C=0.1, solver="newton-cholesky").fit(matrix[rows], y[rows])
            self.models["gbm", ratio] = LGBMClassifier(**BOOSTING, **TREES).fit(matrix[rows], y[rows])
        return self

    def scores(self, table: pd.DataFrame, terms: pd.DataFrame) -> dict[tuple[str, int | None], np.ndarray]:
        with warnings.catch_warnings(action="ignore"):
            completed = self.imputer.impute_new_data(self._screened(table), random_state=0).complete_data()
            # It has no model of a variable that training never lacked.
            matrix = np.nan_to_num(self.scaler.transform(self._joined(completed, terms)))
            return {
                (name, ratio): model.predict(matrix) if name == "rf" else model.decision_function(matrix)
                for (name, ratio), model in self.models.items()
            }

    def _screened(self, table: pd.DataFrame) -> pd.DataFrame:
        known = {name: table[name].cat.set_categories(common) for name, common in self.categories.items()}
        return table[self.variables].assign(**known).reset_index(drop=True)

    def _joined(self, completed: pd.DataFrame, terms: pd.DataFrame) -> np.ndarray:
        components = [self.pca.transform(terms[self.terms])] if self.pca else []
        return np.column_stack([pd.get_dummies(completed), *components]).astype(np.float32)


def _common(words: pd.Series) -> list[str]:
    """miceforest grows trees for each category, so rare wordings would cost it much and teach it nothing."""
    counts = words.value_counts().head(12)
    return sorted(counts.index[counts >= 10])
