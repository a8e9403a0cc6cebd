"""Lets `python -m bayescat` run the command line."""

from bayescat.cli import main

raise SystemExit(main())
