import polars as pl
import pytest
from typer.testing import CliRunner

from edrisk.cli import app
from edrisk.core.errors import EdriskError
from edrisk.study.figures import METRICS
from tests.browser import open_pages

PLANTED = "<img src=x onerror=alert(1)>"


def study(*arguments):
    return CliRunner().invoke(app, ["study", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def studied(tmp_path_factory, patients):
    folder, row = tmp_path_factory.mktemp("study"), pl.int_range(pl.len())
    frame = patients.rename({"pain": PLANTED}).with_columns(
        mrn=pl.format("SECRET{}", row + 1000),
        ward=pl.when(row < 3).then(pl.lit("secret note")).otherwise(pl.format("ward {}", row % 2)),
    )
    frame.write_csv(folder / "cohort.csv")
    (folder / "fuzzy.toml").write_text('items.creatinine = { column = "pressure", unit = "µmol/L" }', encoding="utf-8")
    options = ["--target", "died", "--fuzzy", folder / "fuzzy.toml", "--folds", 2, "--repeats", 1]
    result = study(folder / "cohort.csv", *options, "--model", "lr,xgb_rf,fuzzy_xgb_rf", "--out", folder / "out")
    return folder, result.stdout


def test_metrics_has_a_row_per_model_with_intervals(studied):
    folder, printed = studied
    table = pl.read_csv(folder / "out" / "metrics.csv")
    assert table.columns == ["model", *(name + end for name in METRICS for end in ("", "_low", "_high"))]
    assert sorted(table["model"]) == ["fuzzy_xgb_rf", "lr", "xgb_rf"]
    assert all(((table[f"{name}_low"] < table[name]) & (table[name] < table[f"{name}_high"])).all() for name in METRICS)
    assert all(f"{value:.3f}" in printed for value in table["auroc"])
    assert "“mrn” is left out" in printed
    assert "secret" not in printed.lower()


@pytest.mark.slow
def test_the_page_is_self_contained_and_names_nobody(studied):
    pages, complaints = open_pages(studied[0] / "out")
    page = pages["report.html"]
    assert (complaints, page["live"], page["requests"], page["cut_off"]) == ([], [], [], [])
    for text in ("ROC curves", "Confusion matrices", "Risk bands", "published heart rate", "“mrn” is left", PLANTED):
        assert text in page["text"]
    assert "secret" not in page["text"].lower()
    auroc = pl.read_csv(studied[0] / "out" / "metrics.csv")["auroc"][0]
    assert f"gives the case the higher risk {100 * auroc:.0f} times in 100" in page["opening"]
    assert "`" not in page["text"]


def test_the_page_counts_only_the_files_variables(studied):
    assert "Of 6 variables, 6 were" in (studied[0] / "out" / "report.html").read_text(encoding="utf-8")


def test_only_an_earlier_study_is_replaced(studied, tmp_path):
    command = [studied[0] / "cohort.csv", "--target", "died", "--model", "tree", "--repeats", 1, "--out", tmp_path]
    for name in ("metrics.csv", "report.html"):
        (tmp_path / name).write_text("model,auroc\nmine,1\n")
        with pytest.raises(EdriskError, match="is not a study's"):
            study(*command)
        assert (tmp_path / name).read_text() == "model,auroc\nmine,1\n"
        (tmp_path / name).write_bytes((studied[0] / "out" / name).read_bytes())
    study(*command)
    assert pl.read_csv(tmp_path / "metrics.csv")["model"].to_list() == ["tree"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.csv"], "--target COLUMN"),
        (["a.csv", "--target", "died", "--by-site"], "--site COLUMN"),
        (["a.csv", "--target", "died", "--test-sheet", "x"], "--test-sheet needs a --test-file"),
        (["--test-file", "b.csv"], "--test-file needs a FILE"),
        (["--target", "died"], "--target needs a FILE"),
        (["a.csv", "--target", "died", "-w", "."], "--workspace does not go with a FILE"),
        (["a.csv", "--target", "died", "--model", "svm"], "no model 'svm'"),
        (["a.csv", "--target", "died", "--encoding", "hex"], "--encoding 'hex' is unknown"),
    ],
)
def test_wrong_usage_names_the_remedy(arguments, message):
    with pytest.raises(EdriskError, match=message):
        study(*arguments)


def test_a_rare_outcome_comes_with_the_accuracy_of_calling_nobody(patients, tmp_path):
    patients.with_columns(died=pl.int_range(pl.len()) < 15).write_csv(tmp_path / "rare.csv")
    options = ["--target", "died", "--model", "tree", "--folds", 2, "--repeats", 1, "--out", tmp_path]
    printed = study(tmp_path / "rare.csv", *options).stdout
    assert "Only 15 patients" in printed
    assert "calling nobody a case has accuracy 0.950" in printed
