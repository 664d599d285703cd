#!/usr/bin/env python
"""The same as the `rulith` command, which also runs Django's own."""

from rulith.cli import main

if __name__ == "__main__":
    main()
