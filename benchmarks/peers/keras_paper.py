"""The paper's method as a researcher would write it: pandas, imbalanced-learn, and Keras on JAX.

Each command prints the seconds of its stages as one line of JSON.
"""

import json
import os
import sys
import time

STARTED_S = time.perf_counter()
os.environ.setdefault("KERAS_BACKEND", "jax")  # it trains this network ten times faster than TensorFlow does

import joblib  # noqa: E402
import keras  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from keras import layers  # noqa: E402

SCORING_BATCH = 1024  # its fastest
GAS_LABELS = ["binary result", "categorized result", "specific result"]
stages = {}
epoch_ends_cpu_s = []


def lap(stage):
    stages[stage] = stages.get(stage, 0) + time.perf_counter() - STARTED_S - sum(stages.values())


def read(path):
    frame = pd.read_csv(path, na_values="?")
    labels = frame["Label" if "Label" in frame else GAS_LABELS[1]]
    values = frame.drop(columns=["Label", "time", *GAS_LABELS], errors="ignore").replace([np.inf, -np.inf], np.nan)
    lap("read")
    return values.to_numpy(np.float64), labels.to_numpy()


def network(fields, classes):
    model = keras.Sequential(
        [
            keras.Input((fields, 1)),
            layers.Conv1D(64, min(64, fields), padding="same", activation="relu"),
            layers.MaxPool1D(8),
            layers.BatchNormalization(),
            layers.Bidirectional(layers.LSTM(32)),
            layers.Reshape((64, 1)),
            layers.MaxPool1D(8),
            layers.BatchNormalization(),
            layers.Bidirectional(layers.LSTM(64)),
            layers.Dropout(0.6),
            layers.Dense(classes, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def scaled(scaler, values):
    return np.nan_to_num(scaler.transform(values)).astype(np.float32)


def fit(values, labels, epochs):
    from imblearn.over_sampling import SMOTE
    from imblearn.under_sampling import EditedNearestNeighbours
    from sklearn.model_selection import train_test_split
    from sklearn.preprocessing import MinMaxScaler

    lap("start")
    names, labels = np.unique(labels, return_inverse=True)
    values, held_out, labels, truth = train_test_split(values, labels, test_size=1 / 7, stratify=labels, random_state=0)
    scaler, majority = MinMaxScaler(clip=True).fit(values), np.bincount(labels).argmax()
    inputs = scaled(scaler, values)
    if epochs:
        inputs, labels = SMOTE(random_state=0).fit_resample(inputs, labels)
        cleaner = EditedNearestNeighbours(sampling_strategy=[majority], kind_sel="mode", n_jobs=-1)
        inputs, labels = cleaner.fit_resample(inputs, labels)
    lap("resample")
    model = network(values.shape[1], len(names))
    validation = scaled(scaler, held_out)[..., None], truth
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: epoch_ends_cpu_s.append(time.process_time()))
    model.fit(
        inputs[..., None],
        labels,
        32,
        epochs,
        0,
        [clock],
        validation_data=validation,
        validation_batch_size=SCORING_BATCH,
    )
    lap("fit")
    return model, scaler, names


def predict(model, scaler, values):
    return model.predict(scaled(scaler, values)[..., None], SCORING_BATCH, verbose=0)


def train(data, model_path, epochs):
    model, *rest = fit(*read(data), int(epochs))
    model.save(model_path)
    joblib.dump(rest, f"{model_path}.scaler")
    lap("save")


def detect(data, model_path, scores):
    model, (scaler, names) = keras.saving.load_model(model_path), joblib.load(f"{model_path}.scaler")
    lap("start")
    probabilities = predict(model, scaler, read(data)[0])
    lap("score")
    verdicts = probabilities.argmax(1)
    pd.DataFrame({"verdict": names[verdicts], "attack": verdicts > 0, "score": 1 - probabilities[:, 0]}).to_csv(scores)
    lap("write")


def score(data, model_path):
    """Rows already in memory, and the network already compiled."""
    model, (scaler, _), values = keras.saving.load_model(model_path), joblib.load(f"{model_path}.scaler"), read(data)[0]
    for attempt in range(3):
        predict(model, scaler, values)
        lap(f"attempt {attempt}")
    stages["score"] = min(stages[f"attempt {attempt}"] for attempt in range(3))


def folds(data, epochs):
    from sklearn.model_selection import StratifiedKFold

    values, labels = read(data)
    for training, test in StratifiedKFold(6, shuffle=True, random_state=0).split(values, labels):
        model, scaler, _ = fit(values[training], labels[training], int(epochs))
        predict(model, scaler, values[test])
        lap("score")


if __name__ == "__main__":
    lap("start")
    {"train": train, "detect": detect, "score": score, "folds": folds}[sys.argv[1]](*sys.argv[2:])
    if sys.argv[1] == "train" and len(epoch_ends_cpu_s) > 1:
        stages["last epoch, CPU"] = epoch_ends_cpu_s[-1] - epoch_ends_cpu_s[-2]
    print(json.dumps(stages))
