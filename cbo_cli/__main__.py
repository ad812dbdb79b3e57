"""`python -m cbo_cli`, the same program as `cbo`."""

import sys

if __name__ == "__main__":
    if not sys.flags.safe_path:
        # `-m` puts the working folder first, where a user's own core.py would hide this project's.
        sys.path.append(sys.path.pop(0))

    from cbo_cli.main import main

    main()
