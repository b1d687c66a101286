"""Getting ask-codex to work: doctor, install, the settings picker and the demo."""
