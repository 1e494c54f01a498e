"""The application. Its commands import the rest of the package only when they run, so that --help is quick."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

from typer import Exit, Option, Typer
from typer.core import TyperCommand

from .. import __version__
from ..core.errors import OptionError

# The module that defines each command. --help lists them in this order.
COMMANDS = {
    "fit": "fitting",
    "check": "explaining",
    "anova": "explaining",
    "means": "explaining",
    "slopes": "explaining",
    "effects": "explaining",
    "compare": "explaining",
    "path": "choosing",
    "select": "choosing",
    "race": "choosing",
    "classify": "fitting",
    "predict": "saved",
    "score": "saved",
    "pool": "saved",
    "inverse": "saved",
    "monitor": "saved",
    "show": "saved",
}


def build_app(arguments: Sequence[str]) -> Typer:
    """The application, with the command that the arguments ask for or, if they ask for none, a list of all.

    Typer takes a few milliseconds to set up each command's flags, which would be most of the wait for --help.
    """
    app = Typer(
        callback=_leastwise,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    asked_for = next((argument for argument in arguments if argument != "--"), None)
    for name in [asked_for] if asked_for in COMMANDS else COMMANDS:
        command = getattr(import_module(f".{COMMANDS[name]}", __package__), name)
        app.command(name, cls=_Command, help=command.__doc__)(command if name == asked_for else _listed_only)
    return app


class _Command(TyperCommand):
    """A later flag overrides an earlier one. That is refused where both could be meant, as with two conditions."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, given = self.make_parser(ctx).parse_args(list(args))
        for flag in given:
            could_mean_both = str(flag.metavar).endswith(("CONDITION", "COLUMN", "PREDICTOR", "TERM", ",..."))
            if could_mean_both and given.count(flag) > 1 and not flag.multiple:
                raise OptionError(f"{flag.opts[0]} can be given only once.")
        return super().parse_args(ctx, args)


def _listed_only() -> None:
    raise OptionError("The command comes first, and then its flags: leastwise COMMAND ...")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"leastwise {__version__}", flush=True)
        raise Exit


def _leastwise(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Regression: fit, explain, check, predict, classify and plot.

    \b
    Examples:
      leastwise fit examples/mtcars.csv "mpg ~ wt + hp"
      leastwise check examples/mtcars.csv "mpg ~ wt + hp" --report fit.html
      leastwise path examples/diabetes.csv "progression ~ ."
    """
