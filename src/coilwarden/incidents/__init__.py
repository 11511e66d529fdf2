"""Hits to grouped, explained incidents; the allow-list; and the formats of alerts."""
