"""From an alert to an answer: `opskit triage`."""
