from ask_codex.cli.main import main

main()
