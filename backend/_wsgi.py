"""Entry point of `label-studio-ml start backend`, which runs this file with the first `python` on PATH."""

import argparse
import sys

from eventsift.errors import EventsiftError
from eventsift_backend import DEFAULT_HOST, DEFAULT_PORT
from eventsift_backend.process_setup import configure_process
from eventsift_backend.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description="Eventsift as a label-studio-ml backend")
    parser.add_argument("--host", default=DEFAULT_HOST)
    parser.add_argument("-p", "--port", type=int, default=DEFAULT_PORT)
    arguments = parser.parse_args()
    configure_process()
    try:
        Settings.from_environment().check_host(arguments.host)
        from eventsift_backend.plugin import create_app, get_shared_service

        create_app().run(arguments.host, arguments.port, debug=False)
        get_shared_service().stop()  # otherwise the interpreter would wait for a running round
    except EventsiftError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
