"""From a request and the settings to a plan. Whatever can be refused before Codex starts is refused here."""
