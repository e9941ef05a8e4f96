"""Runs the script that the first argument names."""

import signal
import sys
from importlib import import_module

from measuring.programs import ScriptError

if __name__ == "__main__":
    # So that brokers are stopped and their data deleted, however the script is ended.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        import_module(f"measuring.{sys.argv[1].replace('-', '_')}").main(sys.argv[2:])
    except BrokenPipeError:
        sys.exit(1)
    # The harness reports a broker that failed by an assertion.
    except (ScriptError, AssertionError, OSError) as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit("error: interrupted")
