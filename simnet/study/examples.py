"""The scenarios that ship with simnet."""

import re
from pathlib import Path

from simnet.schema.errors import InputError, suggest

_PACKAGE = Path(__file__).parent.parent
#: Inside the package when installed from a wheel, and beside it in a checkout.
FOLDER = next(
    path for path in (_PACKAGE / "scenarios", _PACKAGE.parent / "scenarios") if path.is_dir()
)


def examples() -> dict[str, str]:
    """Each example's name, and the question that it answers."""
    return {
        path.stem: path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
        for path in sorted(FOLDER.glob("*.yaml"))
    }


def example(name: str, folder: str | Path = ".") -> Path:
    """Copy an example, and the files it reads, into `folder`. Returns the scenario's path."""
    name = name.removesuffix(".yaml")
    if name not in examples():
        raise InputError(f"there is no example {name!r}. {suggest(name, examples())}")
    scenario = f"{name}.yaml"
    patterns = re.findall(r"\bpath: ([\w./*-]+)", (FOLDER / scenario).read_text("utf-8"))
    inputs = [str(path.relative_to(FOLDER)) for each in patterns for path in FOLDER.glob(each)]
    contents = {Path(folder, file): (FOLDER / file).read_bytes() for file in (scenario, *inputs)}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists and differs from the example. Move it away first.")
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return Path(folder, scenario)
