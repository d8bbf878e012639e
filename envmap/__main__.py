"""`python -m envmap` is the `envmap` command."""

from envmap.cli.main import main

if __name__ == "__main__":
    main()
