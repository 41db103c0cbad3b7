"""`python -m stream_ecos` is `stream-ecos`."""

from stream_ecos.cli import main

if __name__ == "__main__":
    main()
