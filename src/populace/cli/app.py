"""The `populace` command: its subcommands, and how failures become exit codes."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from populace import __version__
from populace.errors import InputError, NotConverged
from populace.runtime.process import cache_compiled_code

app = App(
    name="populace",
    help="Learn what drives a crowd and predict what it does next.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)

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


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    try:
        app(list(arguments), exit_on_error=False, print_error=False)
    except (InputError, CycloptsError, OSError) as error:
        return _fail(str(error), 2)
    except NotConverged as error:
        return _fail(str(error), 3)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 130)
    return 0


def main() -> None:
    cache_compiled_code()
    sys.exit(run(sys.argv[1:]))


def _fail(message: str, code: int) -> int:
    from populace.runtime.display import printable

    print("populace:", "\n".join(map(printable, message.splitlines())), file=sys.stderr)
    return code
