"""Commands whose parameters include whole groups of flags, and what is done before any of them runs."""

import os
import stat
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from inspect import Parameter, Signature, signature
from typing import Any

from ..core.errors import DataError, OptionError
from ..core.front import option
from .output import showing_progress

_Command = Callable[..., None]
_Arguments = Mapping[str, Any]  # by parameter, as Typer has parsed them
# The same for every name of one file: its device and inode or, if it is yet to be made, its resolved path.
_Identity = tuple[int, int] | str

# A flag that does nothing without another, in the commands that have both.
_GOES_WITH = {
    "plot_kind": "plot",
    "plot_of": "plot",
    "bootstrap": "test",
    "groups": "cv",
    "noise": "prior",
    "pool": "by",
    "min_rows": "window",
    "level": "interval",
    "weights": "interval",
}
_OUTPUT_FLAGS = ("save", "report", "plot", "output")
_STANDARD_OUTPUT = 1  # its file descriptor


def command(*examples: str) -> Callable[[_Command], _Command]:
    """Make a function a command. A parameter that is a dataclass stands for one flag for each of its fields."""

    def decorate(run: _Command) -> _Command:
        declared = signature(run).parameters.values()
        groups = {each.name: each.annotation for each in declared if _is_group(each.annotation)}
        own = [each for each in declared if each.name not in groups]
        shared = [each for group in groups.values() for each in signature(group).parameters.values()]
        parameters = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in own + shared]

        def parsed(**flat: Any) -> None:
            _refuse_idle_flags(flat, parameters)
            _refuse_formula_first(run.__name__, flat)
            arguments = {each.name: flat[each.name] for each in own}
            for name, group in groups.items():
                arguments[name] = group(**{field.name: flat[field.name] for field in fields(group)})
            _check_destinations(flat | arguments)
            with showing_progress():
                run(**arguments)

        lines = "".join(f"\n  leastwise {run.__name__} {example}" for example in examples)
        parsed.__doc__ = f"{run.__doc__}\n\n\b\nExamples:{lines}"
        parsed.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        parsed.__annotations__ = {each.name: each.annotation for each in parameters}
        return parsed

    return decorate


def _is_group(annotation: object) -> bool:
    return isinstance(annotation, type) and is_dataclass(annotation)


def _refuse_idle_flags(flat: _Arguments, parameters: list[Parameter]) -> None:
    for each in parameters:
        needed = _GOES_WITH.get(each.name, "")
        if needed in flat and flat[needed] in (None, [], "none") and flat[each.name] not in (each.default, []):
            raise OptionError(f"{option(each.name)} goes with {option(needed)}.")


def _refuse_formula_first(name: str, arguments: _Arguments) -> None:
    formulas = [arguments["formula"]] if "formula" in arguments else arguments.get("formulas", [])
    data_is_formula = "~" in arguments.get("data", "")[1:]  # at the start, it is the home folder
    if data_is_formula and any("~" not in formula[1:] for formula in formulas):
        raise OptionError(f"The file comes first: leastwise {name} DATA FORMULA.")


def _check_destinations(arguments: _Arguments) -> None:
    """Before any work: each result must have somewhere to go, and replace neither an input nor another result."""
    from ..data.files import real_files

    inputs = real_files(arguments["reading"].file(arguments["data"])) if "data" in arguments else []
    if "model" in arguments:
        inputs.append(arguments["model"])
    outputs = {f"--{flag}": arguments[flag] for flag in _OUTPUT_FLAGS if arguments.get(flag)}
    paths = {flag: path for flag, path in outputs.items() if (flag, path) != ("--output", "-")}
    for flag, path in paths.items():
        _require_writable(flag, path)

    destinations = {f"{flag} {path}": _identity(path) for flag, path in paths.items()}
    if "--output" not in paths and "/dev/stdout" not in paths.values():
        destinations["Standard output"] = _identity(_STANDARD_OUTPUT)  # which may be a file

    read = {_identity(path) for path in inputs if os.path.exists(os.path.expanduser(path))}
    written: dict[_Identity, str] = {}
    for name, identity in destinations.items():
        if identity is None:
            continue
        if identity in read:
            raise OptionError(f"{name} would overwrite an input. Name another file.")
        if identity in written:
            raise OptionError(f"{name} would overwrite what {written[identity]} writes. Give each its own file.")
        written[identity] = name


def _require_writable(flag: str, path: str) -> None:
    if flag == "--plot" and not path.lower().endswith((".png", ".svg", ".pdf")):
        raise OptionError(f"--plot writes .png, .svg or .pdf, not {path}.")
    expanded = os.path.expanduser(path)
    folder = os.path.dirname(expanded) or "."
    if not os.path.isdir(folder):
        raise DataError(f"Cannot write {path}: there is no folder {folder}.")
    if os.path.isdir(expanded):
        raise DataError(f"Cannot write {path}: it is a folder. Name a file in it.")


def _identity(file: str | int) -> _Identity | None:
    """What tells one file from another. None for a terminal, a pipe or a device, where writing replaces nothing."""
    if isinstance(file, str):
        file = os.path.expanduser(file)
    try:
        status = os.stat(file)
    except OSError:
        return os.path.normcase(os.path.realpath(file)) if isinstance(file, str) else None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
