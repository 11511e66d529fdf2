"""imbalanced-learn and the usual tree libraries, with their defaults. Each command prints one line of JSON."""

import json
import sys
import time
import timeit

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import f1_score
from xgboost import XGBClassifier

TREES = {
    "XGBoost": lambda seed: XGBClassifier(random_state=seed),
    "random forest": lambda seed: RandomForestClassifier(n_jobs=-1, random_state=seed),
    "LightGBM": lambda seed: LGBMClassifier(verbose=-1, random_state=seed),
}


def resample(arrays):
    from imblearn.combine import SMOTEENN

    started_s = time.perf_counter()
    SMOTEENN(random_state=0, n_jobs=-1).fit_resample(arrays["values"], arrays["labels"])
    return {"resample": time.perf_counter() - started_s}


def score(arrays):
    values, unseen = arrays["values"], arrays["unseen"]
    model = XGBClassifier().fit(values, arrays["labels"])
    return {"score": min(timeit.repeat(lambda: model.predict(unseen), number=1, repeat=5))}


def accuracy(arrays):
    """Means over the seeds, each of which has a row of `folds`. Rows in fold 0 are only ever trained on."""
    values, labels = arrays["values"].clip(-1e30, 1e30), arrays["labels"]
    results = {}
    for name in arrays["peers"].tolist():
        by_seed = [measures(TREES[name](seed), values, labels, fold) for seed, fold in enumerate(arrays["folds"])]
        results[name] = {measure: np.mean([each[measure] for each in by_seed]) for measure in by_seed[0]}
    return results


def measures(model, values, labels, fold):
    verdicts = labels.copy()
    for test in (fold == number for number in np.unique(fold[fold > 0])):
        classes, known = np.unique(labels[~test], return_inverse=True)
        verdicts[test] = classes[model.fit(values[~test], known).predict(values[test])]
    truth, verdicts = labels[fold > 0], verdicts[fold > 0]
    return {
        "accuracy": np.mean(truth == verdicts),
        "macro_f1": f1_score(truth, verdicts, average="macro"),
        "errors": np.count_nonzero(truth != verdicts),
    }


if __name__ == "__main__":
    print(json.dumps({"resample": resample, "score": score, "accuracy": accuracy}[sys.argv[1]](np.load(sys.argv[2]))))
