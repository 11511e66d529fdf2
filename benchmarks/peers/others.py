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
    "XGBoost": XGBClassifier,
    "LightGBM": lambda: LGBMClassifier(verbose=-1),
    "random forest": lambda: RandomForestClassifier(n_jobs=-1, random_state=0),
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
    """Rows in fold 0 are only ever trained on."""
    values, labels, fold = arrays["values"].clip(-1e30, 1e30), arrays["labels"], arrays["fold"]
    results = {}
    for name, build in TREES.items():
        verdicts = labels.copy()
        for test in (fold == number for number in np.unique(fold[fold > 0])):
            classes, known = np.unique(labels[~test], return_inverse=True)
            verdicts[test] = classes[build().fit(values[~test], known).predict(values[test])]
        truth, verdicts = labels[fold > 0], verdicts[fold > 0]
        right = truth == verdicts
        results[name] = {
            "accuracy": right.mean(),
            "macro_f1": f1_score(truth, verdicts, average="macro"),
            "errors": int((~right).sum()),
        }
    return results


if __name__ == "__main__":
    print(json.dumps({"resample": resample, "score": score, "accuracy": accuracy}[sys.argv[1]](np.load(sys.argv[2]))))
