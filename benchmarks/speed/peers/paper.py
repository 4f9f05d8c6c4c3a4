"""The ED paper's recipe in pandas, scikit-learn and imbalanced-learn, with the forests of its authors."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.under_sampling import ClusterCentroids
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

FOREST = {"max_depth": 16, "min_samples_split": 6, "max_features": None, "n_jobs": -1}
TREES = 60
RATIOS = (10, 5, 2, 1)


def read(folder: Path, landmark: str, horizon: str, events: list[str]) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Last values, terms and labels by visit. `events` are the records that the site writes for one."""
    visits, tests, results, orders, observations = (
        pd.read_parquet(folder / f"{name}.parquet")
        for name in ("emg_visit", "lab_master", "lab_result", "emg_order", "emg_observation")
    )
    visits = visits.set_index("visit_id").assign(
        event_at=orders[orders["clinical_record"].isin(events)].groupby("visit_id")["ordered_at"].min(),
        moment=lambda rows: rows["arrived_at"] + pd.Timedelta(landmark),
    )
    visits = visits[~(visits[["event_at", "departed_at"]].min(axis=1) <= visits["moment"])]
    labs = results.merge(tests, on="test_id").rename(columns={"collected_at": "taken_at", "resulted_at": "known_at"})
    if "specimen" in labs:
        labs["item"] += " " + labs["specimen"]
    rows = pd.concat([labs, observations.eval("taken_at = observed_at\nknown_at = observed_at")])
    rows = rows[["visit_id", "item", "value", "taken_at", "known_at"]].merge(visits["moment"], on="visit_id")
    last = rows[rows["known_at"] <= rows["moment"]].sort_values("taken_at")
    wide = last.drop_duplicates(["visit_id", "item"], keep="last").pivot(index="visit_id", columns="item")["value"]
    table = visits.filter(["age", "sex", "triage_level"]).join(wide).apply(_typed)

    texts = visits.get("complaint", pd.Series("", visits.index))
    if "diagnosis" in visits:
        texts += ";" + visits["diagnosis"].where(visits["diagnosed_at"] <= visits["moment"], "")
    terms = texts.str.lower().str.replace(r"\s*[;；,]\s*", ";", regex=True).str.get_dummies(";")
    return table, terms, visits["event_at"] <= visits["moment"] + pd.Timedelta(horizon)


def _typed(texts: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(texts.astype(str).str.lstrip("<>"), errors="coerce")
    return numbers if numbers.count() > texts.count() / 2 else texts.astype("category")


class Imputer:
    """A forest per variable, on the others filled with their mean or mode, checked on a fifth of the rows."""

    def fit(self, table: pd.DataFrame, variables: Iterable[str], trees: int) -> "Imputer":
        is_category = table.dtypes == "category"
        codes = _codes(table)
        self.fills = codes.mean().mask(is_category, codes.mode().iloc[0])
        filled, self.forests, self.scores = codes.fillna(self.fills), {}, {}
        for name in variables:
            fitting, checking = train_test_split(filled[codes[name].notna()], test_size=0.2, random_state=0)
            forest = (RandomForestClassifier if is_category[name] else RandomForestRegressor)(
                trees, **FOREST, random_state=0
            )
            self.forests[name] = forest.fit(fitting.drop(columns=name), fitting[name])
            self.scores[name] = forest.score(checking.drop(columns=name), checking[name])
        return self

    def transform(self, table: pd.DataFrame) -> pd.DataFrame:
        """Categories come back as their codes."""
        codes = _codes(table)
        filled = codes.fillna(self.fills)
        for name, forest in self.forests.items():
            if (rows := codes[name].isna()).any():
                codes.loc[rows, name] = forest.predict(filled[rows].drop(columns=name))
        return codes.fillna(self.fills)


def _codes(table: pd.DataFrame) -> pd.DataFrame:
    return table.apply(
        lambda column: column.cat.codes.replace(-1, np.nan) if column.dtype == "category" else column
    ).astype(float)


def undersample(matrix: np.ndarray, y: np.ndarray) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Real rows, as in the paper. On single precision, scikit-learn's k-means starts many times more slowly."""
    matrix = matrix.astype(float)
    return {
        ratio: ClusterCentroids(sampling_strategy=1 / ratio, voting="hard", random_state=0).fit_resample(matrix, y)
        for ratio in RATIOS
        if ratio * y.sum() <= (y == 0).sum()
    }


class Recipe:
    def fit(self, table: pd.DataFrame, terms: pd.DataFrame, y: np.ndarray, trees: int) -> "Recipe":
        self.variables = table.columns[table.isna().mean() < 0.8]
        table = table[self.variables]
        self.imputer = Imputer().fit(table, table.columns[table.isna().any()], trees)
        self.terms = terms.columns[terms.groupby(y).mean().max() > 0.05]
        self.pca = PCA(0.98).fit(terms[self.terms]) if len(self.terms) else None
        self.scaler = StandardScaler()
        matrix = self.scaler.fit_transform(self._joined(table, terms))
        self.models: dict[tuple[str, int | None], BaseEstimator] = {
            ("rf", None): RandomForestClassifier(n_jobs=-1, random_state=0).fit(matrix, y)
        }
        for ratio, rows in ({None: (matrix, y)} | undersample(matrix, y)).items():
            self.models["lr", ratio] = LogisticRegression(max_iter=1000).fit(*rows)
            self.models["gbm", ratio] = GradientBoostingClassifier(random_state=0).fit(*rows)
        return self

    def scores(self, table: pd.DataFrame, terms: pd.DataFrame) -> dict[tuple[str, int | None], np.ndarray]:
        matrix = self.scaler.transform(self._joined(table[self.variables], terms))
        return {candidate: model.predict_proba(matrix)[:, 1] for candidate, model in self.models.items()}

    def _joined(self, table: pd.DataFrame, terms: pd.DataFrame) -> np.ndarray:
        components = [self.pca.transform(terms[self.terms])] if self.pca else []
        return np.column_stack([self.imputer.transform(table), *components])
