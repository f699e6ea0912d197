"""`understudy inspect` for bags, and `--suggest-robot`."""
