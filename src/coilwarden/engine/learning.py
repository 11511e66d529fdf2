"""Learning a baseline from traffic, beside the built-in checks."""

from coilwarden.baseline.plant import Learner, PlantBaseline
from coilwarden.incidents.formats import as_text
from coilwarden.incidents.incident import Incident


def conclude(learner: Learner, incidents: list[Incident], finished: bool = True) -> PlantBaseline:
    alerts = [incident for incident in incidents if incident.is_alert]
    scanners = [each.source for each in alerts if each.kind in ("scan", "flood") and each.source]
    return learner.baseline([as_text(incident) for incident in alerts], scanners, finished)
