"""Commands whose parameters include whole groups of options."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

import typer

from ..errors import OptionError
from .output import check_outputs, waiting

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def command(*examples: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a command. A parameter that is a dataclass stands for one option for each of its fields."""

    def register(function: Callable[..., None]) -> Callable[..., None]:
        own = inspect.signature(function).parameters
        groups = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}  # type: ignore[arg-type]
        flat = [p for name, p in own.items() if name not in groups] + [
            p for group in members.values() for p in group.values()
        ]

        def run(**given: Any) -> None:
            if "~" in given["data"][1:] and "~" not in given.get("formula", "~"):
                raise OptionError(f"The file comes first: leastwise {function.__name__} DATA FORMULA.")
            check_outputs(given)
            built = {name: group(**{key: given.pop(key) for key in members[name]}) for name, group in groups.items()}  # type: ignore[operator]
            with waiting():
                function(**given, **built)

        run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in flat}
        shown = "".join(f"\n  leastwise {function.__name__} {example}" for example in examples)
        app.command(function.__name__, help=f"{function.__doc__}\n\n\b\nExamples:{shown}")(run)
        return function

    return register
