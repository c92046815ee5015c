"""`python -m boxwood`, which is how `torchrun` starts the command."""

from boxwood.cli.main import main

main()
