"""`python -m eventsift_backend` is the `eventsift` command."""

from eventsift_backend.cli import main

if __name__ == "__main__":
    main()
