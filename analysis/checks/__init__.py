"""Checks that end in something to mend: a run that got worse, or gold that looks wrong."""
