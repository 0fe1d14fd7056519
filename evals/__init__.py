"""Cases, scoring, fault injection, replay and reports."""
