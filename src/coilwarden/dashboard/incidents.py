"""The list of incidents, an incident's own page, and what can be done about them."""

from __future__ import annotations

import time
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, Response

from coilwarden.dashboard import expecting
from coilwarden.dashboard.assets import assets_of
from coilwarden.dashboard.visit import Visit, download
from coilwarden.incidents.allow import as_toml
from coilwarden.incidents.incident import Incident
from coilwarden.sensor.accepting import acceptable
from coilwarden.sensor.history import ACKNOWLEDGED, OPEN, STATES
from coilwarden.traffic.hits import MEDIUM, SEVERITIES
from coilwarden.traffic.records import SECOND_US
from coilwarden.wire import pcap

PAGE_ROWS = 50
MAX_NOTE_LETTERS = 2000
MAX_TOLD_ACTIONS = 200
_STATE_AFTER = {"acknowledge": ACKNOWLEDGED, "reopen": OPEN}


def _filters(visit: Visit) -> dict[str, str]:
    return {
        "severity": visit.choice("severity", SEVERITIES, SEVERITIES[MEDIUM]),
        "state": visit.choice("state", (*STATES, "any"), OPEN),
        "text": visit.given("text"),
    }


def listing(visit: Visit) -> Response:
    query = _filters(visit)
    wanted = SEVERITIES.index(query["severity"]), query["state"] if query["state"] in STATES else None, query["text"]
    seen_s = visit.store.stored_s()
    asked = visit.whole_number("page") or 0
    rows, total = visit.store.search(*wanted, asked * PAGE_ROWS, PAGE_ROWS)
    pager = visit.pager(total, PAGE_ROWS)
    if pager.number != asked:
        rows, total = visit.store.search(*wanted, pager.number * PAGE_ROWS, PAGE_ROWS)
    return visit.page(
        "incidents", rows=rows, total=total, query=query, states=(*STATES, "any"), pager=pager, seen_s=seen_s
    )


def act_on_many(visit: Visit) -> Response:
    query = _filters(visit)
    back = f"/?{urlencode(query)}"
    action = visit.given("action")
    if action == "acknowledge-all":
        try:
            seen_s = float(visit.given("seen"))
        except ValueError:
            raise HTTPException(400, "The form is not whole.") from None
        visit.store.move_matching(SEVERITIES.index(query["severity"]), query["text"], seen_s, ACKNOWLEDGED, visit.who)
        return visit.go_to(back)
    if action not in _STATE_AFTER:
        raise HTTPException(400, "There is no such action.")
    chosen = (str(each).partition(":") for each in visit.form.getlist("incident"))
    seen_news = {identity: int(news[:15]) if news.isdecimal() else None for identity, _, news in chosen}
    if not seen_news:
        return visit.go_to(back, "none")
    moved = visit.store.move(seen_news, _STATE_AFTER[action], visit.who)
    return visit.go_to(back, "changed" if moved < len(seen_news) else "")


def find(visit: Visit) -> tuple[Incident, str]:
    if not (found := visit.store.incident(visit.request.path_params["id"])):
        raise HTTPException(404, "There is no such incident. It may have passed the retention limit.")
    return found


def story(visit: Visit) -> Response:
    store = visit.store
    news = store.news_count(visit.request.path_params["id"])  # first, so that it counts none that the page lacks
    incident, state = find(visit)
    assets = assets_of(store)
    actions, action_count = store.history(incident.id, 0, MAX_TOLD_ACTIONS)
    return visit.page(
        "incident",
        incident=incident,
        state=state,
        news=news,
        assets=assets,
        with_evidence=store.events_with_evidence(incident.id),
        can_expect=any(event.allowance for event in incident.events),
        can_accept=assets.has_baseline and bool(acceptable(store, incident.id)),
        is_silenced=any(each.incident == incident.id for each in store.expectations()),
        actions=actions,
        action_count=action_count,
        MAX_NOTE_LETTERS=MAX_NOTE_LETTERS,
    )


def evidence(visit: Visit) -> Response:
    incident, _ = find(visit)
    if event := visit.given("event"):
        capture = visit.store.evidence(incident.id, event)
    else:
        captures = visit.store.all_evidence(incident.id)
        capture = pcap.merged(captures) if captures else None
    if not capture:
        raise HTTPException(404, "This incident has no packets.")
    return download(capture, f"incident-{incident.id}.pcap", "application/vnd.tcpdump.pcap")


def change_state(visit: Visit) -> Response:
    if not (state := _STATE_AFTER.get(visit.request.path_params["action"])):
        raise HTTPException(404)
    incident, _ = find(visit)
    moved = visit.store.move({incident.id: visit.whole_number("news")}, state, visit.who)
    return visit.go_to(f"/incident/{incident.id}", "" if moved else "changed")


def note(visit: Visit) -> Response:
    incident, _ = find(visit)
    text = str(visit.form.get("note", "")).replace("\r\n", "\n").strip()
    if len(text) > MAX_NOTE_LETTERS:
        raise HTTPException(400, f"A note has at most {MAX_NOTE_LETTERS:,} characters. Go back, and split it.")
    if text:
        visit.record("noted", incident.id, text)
    return visit.go_to(f"/incident/{incident.id}")


def expect(visit: Visit) -> Response:
    """Show the entries that could be made, and save only those that come back chosen."""
    incident, _ = find(visit)
    chosen = [event for event in incident.events if event.allowance and event.id in visit.form.getlist("event")]
    reason = visit.given("reason")
    lasts = visit.choice("lasts", expecting.LASTS_S, expecting.usual_length(incident))
    if "save" in visit.form and chosen:
        reason = reason or f"Incident {incident.id} was marked as expected"
        visit.store.expect(incident.id, expecting.entries(chosen, reason, lasts))
        visit.record("marked as expected", incident.id, f"{len(chosen):,} of its events, for {lasts}: {reason}")
        return visit.go_to(f"/incident/{incident.id}")
    return visit.page(
        "expect",
        incident=incident,
        reason=reason,
        lasts=lasts,
        refused="save" in visit.form,
        offered=expecting.offered(incident),
        suggested=expecting.suggested(incident),
        expecting=expecting,
    )


def undo(visit: Visit) -> Response:
    """An entry can outlive its incident."""
    identity = visit.request.path_params["id"]
    event = visit.given("event") or None
    number = visit.whole_number("entry")
    before = visit.store.expectations()
    undone = [
        each
        for each in before
        if each.incident == identity and event in (None, each.event) and number in (None, each.number)
    ]
    if undone:
        visit.store.undo(identity, event, number)
        visit.record("no longer expects", identity, "\n".join(expecting.entry_text(each.entry) for each in undone))
    return visit.go_to("/expected" if visit.given("back") else f"/incident/{identity}", "" if undone else "changed")


def expected(visit: Visit) -> Response:
    entries, pager = visit.paged(visit.store.expectations()[::-1], 10 * PAGE_ROWS)
    return visit.page("expected", entries=entries, pager=pager, now_us=time.time() * SECOND_US, expecting=expecting)


def allow_list(visit: Visit) -> Response:
    return PlainTextResponse(as_toml([each.entry for each in visit.store.expectations()]))


def history(visit: Visit) -> Response:
    incident = visit.given("incident") or None
    pager = visit.pager(visit.store.history(incident, 0, 0)[1], PAGE_ROWS)
    actions, _ = visit.store.history(incident, pager.number * PAGE_ROWS, PAGE_ROWS)
    return visit.page("history", actions=actions, pager=pager)
