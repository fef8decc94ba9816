"""The `populace` command: its subcommands, and how failures become exit codes."""

import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter
from cyclopts.validators import Number

from populace import __version__
from populace.errors import InputError, NotConverged
from populace.runtime.process import cache_compiled_code, limit_threads

app = App(
    name="populace",
    help="Learn what drives a crowd and predict what it does next.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app.suppress_keyboard_interrupt = app.meta.suppress_keyboard_interrupt = False

_INTERRUPTED = 130

# A command's module loads only when that command runs.
_COMMANDS = {
    "fit": ("fit:fit", "Learn a reward from a panel of who was where, and when."),
    "predict": ("predict:predict", "Show how the crowd moves after a change."),
    "games": ("games:games", "List the built-in games."),
    "solve": ("games:solve", "Find a game's equilibrium or social optimum."),
    "simulate": ("games:simulate", "Write a panel of a finite crowd playing a game."),
    "agents": ("agents:app", "Train experts and learn rewards in simulated worlds."),
    "bandit": ("bandit:app", "Run and evaluate contextual bandits."),
    "network": ("network:app", "Grow, measure and explain social networks."),
    "reproduce": ("reproduce:reproduce", "Rerun one of the papers' experiments."),
}
for _order, (_name, (_target, _help)) in enumerate(_COMMANDS.items()):
    app.command(f"populace.cli.{_target}", name=_name, help=_help, sort_key=_order)


@app.meta.default
def _with_threads(
    *tokens: Annotated[str, Parameter(show=False, allow_leading_hyphen=True)],
    threads: Annotated[int | None, Parameter(help="Use at most this many threads.", validator=Number(gte=1))] = None,
) -> None:
    if threads is not None:
        limit_threads(threads)
    app(tokens, exit_on_error=False, print_error=False)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    try:
        app.meta(list(arguments), exit_on_error=False, print_error=False)
    except BrokenPipeError:
        return 141  # The reader, such as `head`, has seen enough.
    except (InputError, CycloptsError, OSError) as error:
        return _fail(str(error), 2)
    except NotConverged as error:
        return _fail(str(error), 3)
    except KeyboardInterrupt:
        return _fail("Interrupted.", _INTERRUPTED)
    return 0


def main() -> None:
    cache_compiled_code()
    # Importing JAX and leaving Python would each spend a good part of a second in searches for garbage.
    gc.set_threshold(50_000)
    code = run(sys.argv[1:])
    if code == _INTERRUPTED:
        os._exit(code)  # Python would wait for any fit that is still running on a thread.
    gc.freeze()
    sys.exit(code)


def _fail(message: str, code: int) -> int:
    from populace.runtime.display import printable

    print("populace:", "\n".join(map(printable, message.splitlines())), file=sys.stderr)
    return code
