"""A baseline's verdict on each message, from what all the checks found."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.baseline.values.excess import ALARM_EXCESS, with_hits
from coilwarden.classifiers.decision import Judgement
from coilwarden.models.table_baseline import excess_judgement
from coilwarden.traffic.checks import Check
from coilwarden.traffic.hits import HIT

MAX_UNANSWERED = 4096


class MessageScores:
    """An answer shares the alarm against its request."""

    def __init__(self) -> None:
        self._alarmed = np.zeros(0, np.int64)

    def judge(self, messages: Array, found: list[tuple[Check, list[Array]]], threshold: float) -> Judgement:
        excess = np.zeros(len(messages))
        for check, _ in found:
            check.raise_excess(excess)
        parts = [hits for check, own in found if not check.hits_are_scored for hits in own if len(hits)]
        excess = with_hits(excess, np.concatenate(parts) if parts else np.zeros(0, HIT))
        requests = messages["number"][(excess >= ALARM_EXCESS) & (messages["request"] > 0)]
        self._alarmed = np.append(self._alarmed[-MAX_UNANSWERED:], requests)
        answers = np.isin(messages["request_number"], self._alarmed)
        excess[answers] = np.maximum(excess[answers], ALARM_EXCESS)
        return excess_judgement(excess, threshold)
