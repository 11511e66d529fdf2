import numpy as np
import polars as pl

from coilwarden.simulator.log import as_table
from coilwarden.simulator.simulation import ATTACKS, simulate


def test_the_same_seed_gives_the_same_messages():
    assert list(simulate(300, 1)) == list(simulate(300, 1)) != list(simulate(300, 2))


def test_every_attack_category_occurs_in_time_order(plant):
    assert set(plant["label"]) == {"Normal", *ATTACKS}
    assert (np.diff(plant["time"]) > 0).all()


def test_left_alone_the_loop_holds_the_setpoint():
    log = as_table(simulate(7200, attacks=False)).fill_null(strategy="forward")
    assert set(log["label"]) == {"Normal"}
    assert log["setpoint_psi"].n_unique() > 3
    assert (
        log.filter(pl.col("mode") == 2).select((pl.col("pressure_psi") - pl.col("setpoint_psi")).abs().median()).item()
        < 0.6
    )
