"""The one place that has the version. The build reads it from here."""

VERSION = "0.3.0"
