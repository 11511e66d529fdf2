"""What the verdict Unknown finds of attacks that training lacked, and what it costs."""

import numpy as np
import polars as pl
from processes import Run, show, stretches

import coilwarden

# `--unseen` trains once for each class, so the classifier is a small one. Unknown is learned just as for `hybrid`.
DETECTOR = "trees,rounds=20,learning_rate=0.5,ensemble=false"
TRAINED_ATTACKS = 4


def show_cost(title, result):
    unknown = result["unknown"]
    print(
        f"{title}: false alarms {result['false_alarm_rate']:.2%}, of which Unknown adds "
        f"{unknown['added_false_alarm_rate']:.2%}; accuracy {result['accuracy']:.2%}, or {unknown['accuracy']:.2%} if "
        f"Unknown is always wrong; {unknown['added_attacks']:,} more attack rows found, "
        f"{unknown['renamed_attacks']:,} renamed"
    )


def unseen(title, data, **options):
    (result,) = coilwarden.evaluate(data, detector=DETECTOR, folds=1, unseen=True, **options).results
    show_cost(title, result)
    for name, each in result["unseen"].items():
        print(
            f"  {name}: {each['recall_without_unknown']:.1%} to {each['recall']:.1%}, "
            f"{each['called_unknown']:.1%} called Unknown, false alarms {each['false_alarm_rate']:.2%}"
        )
    without = np.mean([each["recall_without_unknown"] for each in result["unseen"].values()])
    print(f"  mean recall: {without:.1%} to {result['unseen_mean_recall']:.1%}")


def unseen_gas(bench):
    unseen("Gas pipeline, last 20%", bench.gas)


def unseen_flows(bench):
    unseen("Flows, grouped 20%", bench.flows)


def unseen_unsw(bench):
    unseen("UNSW-NB15, grouped 20%", bench.data / "unsw_nb15/UNSW_NB15_training-set.zip", label="attack_cat")


def unknown_westermo(bench):
    for side in ("left", "right"):
        data = bench.data / "other_plants" / f"westermo_{side}.csv.gz"
        evaluation = coilwarden.evaluate(data, detector="trees", label="NST_M_Label", normal=["Normal", "GOOD-SSH"])
        show_cost(f"Westermo {side}, last 20%", evaluation.results[0])


def unknown_batadal(bench):
    """The default `train` on the normal year and the first attacks, beside a baseline of the normal year."""
    paths = "other_plants/batadal_normal.csv.gz", "processes/batadal_attacks_labelled.csv.gz"
    normal, attacked = (pl.read_csv(bench.data / path, infer_schema_length=None) for path in paths)
    attacks = list(stretches(attacked["ATT_FLAG"].to_numpy()))
    cut = (attacks[TRAINED_ATTACKS - 1][1] + attacks[TRAINED_ATTACKS][0]) // 2
    run = Run(attacked[cut:].drop("ATT_FLAG"), attacked[cut:]["ATT_FLAG"].to_numpy() == 1)
    model = coilwarden.train([normal, attacked[:cut]], label="ATT_FLAG")
    scores = coilwarden.detect(run.rows, model).scores
    baseline = coilwarden.detect(run.rows, coilwarden.learn(normal.drop("ATT_FLAG"))).scores
    show("BATADAL's last attacks, known classes alone", [run], (scores["p_1"] > 0.5).to_numpy())
    show("  with Unknown", [run], scores["attack"].to_numpy())
    show("  the baseline alone", [run], baseline["attack"].to_numpy())


PARTS = [unseen_gas, unseen_flows, unseen_unsw, unknown_westermo, unknown_batadal]
