"""Print the score of polaunch train on a table beside those of two scikit-learn models.

usage: python3 scripts/compare-table.py FILE [--label NAME] [--ignore NAME ...] [--no-header] [--polaunch PATH]

Every fifth row is held out. The score is accuracy, or R² where polaunch predicts a number. polaunch is told
only the label and the columns to ignore. Its peers are a linear model and boosted trees, with their defaults.
They get scaled numbers, the mean and a flag for a missing one, and a column for each word that occurs three times.
FILE has commas and one row on each line. Without a header its columns are named 1, 2, ...
The script needs pandas and scikit-learn.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def split(table: Path, header: bool, folder: Path, first: int = 4) -> None:
    """Write train.csv and test.csv, which keep the table's own spelling."""
    lines = [line + "\n" for line in table.read_text().splitlines() if line]
    top, rows = lines[:header], lines[header:]
    (folder / "test.csv").write_text("".join(top + rows[first::5]))
    (folder / "train.csv").write_text("".join(top + [row for i, row in enumerate(rows) if i % 5 != first]))


def train(polaunch: str, folder: Path, sets: list[str]) -> tuple[float, bool]:
    """Return polaunch's score, and whether it took the task for a regression."""
    sets = [f"data.train={folder}/train.csv", f"data.test={folder}/test.csv", *sets]
    command = [polaunch, "train", "--out", f"{folder}/run", *(f"--set={s}" for s in sets)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    summary = json.loads((folder / "run/summary.json").read_text())
    return summary.get("test_r2", summary.get("test_accuracy")), "test_r2" in summary


def peers(folder: Path, header: bool, label: str | None, ignore: list[str], regression: bool) -> tuple[float, float]:
    """Return the scores of the linear model and of the boosted trees."""
    parts = [pd.read_csv(folder / f"{n}.csv", header=0 if header else None, na_values="?") for n in ("train", "test")]
    rows = pd.concat(parts, keys=["train", "test"])
    if not header:
        rows.columns = [str(i + 1) for i in range(rows.shape[1])]
    rows = rows.drop(columns=ignore)
    label = label or rows.columns[-1]
    rows = rows.dropna(subset=label)
    y = rows.pop(label)
    words = rows.select_dtypes(exclude="number").columns
    rows[words] = rows[words].astype(object).fillna("").astype(str)
    inputs = make_column_transformer(
        (
            make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (OneHotEncoder(min_frequency=3, handle_unknown="infrequent_if_exist", sparse_output=False), list(words)),
    )
    x_train, x_test = inputs.fit_transform(rows.loc["train"]), inputs.transform(rows.loc["test"])
    if regression:
        models = Ridge(), HistGradientBoostingRegressor(random_state=0)
    else:
        models, y = (LogisticRegression(max_iter=2000), HistGradientBoostingClassifier(random_state=0)), y.astype(str)
    linear, trees = (model.fit(x_train, y.loc["train"]).score(x_test, y.loc["test"]) for model in models)
    return linear, trees


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--label", help="default: the last column")
    parser.add_argument("--ignore", nargs="+", default=[])
    parser.add_argument("--no-header", dest="header", action="store_false")
    parser.add_argument("--polaunch", default="polaunch")
    args = parser.parse_args()
    sets = [f"data.ignore={json.dumps(args.ignore)}"] + ([f"data.label={json.dumps(args.label)}"] if args.label else [])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        split(args.file, args.header, folder)
        ours, regression = train(args.polaunch, folder, sets)
        linear, trees = peers(folder, args.header, args.label, args.ignore, regression)
    measure = "R²" if regression else "accuracy"
    print(f"{args.file.name}  {measure}  polaunch {ours:.3f}  linear {linear:.3f}  boosted trees {trees:.3f}")


if __name__ == "__main__":
    main()
