"""`python -m cbo_cli`, the same program as `cbo`."""

from cbo_cli.main import main

if __name__ == "__main__":
    main()
