"""What `cbo optimize` experiments on: a system of equations, or a function in the user's own file."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from core.errors import InputError, RunError
from core.problem import Setting
from core.systems.system import System, measure

# (the knobs to set, the number of rows before this one) -> one measurement of every variable
Simulator = Callable[[Setting, int], Mapping[str, object]]

# This project's packages whose names a user may well have chosen too.
_COMMON_NAMES = ("core", "validation")


def system_simulator(system: System, seed: int) -> Simulator:
    """Simulate `system`. A row's noise depends only on its index, so a resumed run repeats no draw."""

    def simulate(setting: Setting, row: int) -> Mapping[str, object]:
        return measure(system, setting, (seed, row))

    return simulate


def load_simulator(spec: str) -> Simulator:
    """Load the function named by `FILE.py:FUNCTION`. Whatever goes wrong inside it becomes a `RunError`."""
    file, _, name = spec.rpartition(":")
    if not file.lower().endswith(".py") or not name.isidentifier():
        raise InputError(f"--simulator must be FILE.py:FUNCTION, such as model.py:run, not {spec!r}.")
    if not Path(file).is_file():
        raise InputError(f"--simulator: there is no file {file}. Check the path.")
    script = _Script(Path(file).absolute())
    function = getattr(script.load(), name, None)
    if not callable(function):
        raise InputError(f"--simulator: {file} has no function {name!r}. Check the name after the colon.")

    def simulate(setting: Setting, row: int) -> Mapping[str, object]:
        with script.running():
            outcome = function(dict(setting))
        if not isinstance(outcome, Mapping):
            raise RunError(f"The simulator must return a dict of variables, not {type(outcome).__name__}.")
        return dict(outcome)

    return simulate


class _Script:
    """A user's file, which imports its neighbours as it would under `python FILE`.

    A neighbour named like one of this project's packages is in `sys.modules` only while the user's code
    runs, so each side finds its own. Each side also keeps its own working folder.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder = str(path.parent)
        self._names = {path.stem} | {n for n in _COMMON_NAMES if PathFinder.find_spec(n, [self._folder])}
        self._resting_modules: dict[str, ModuleType] = {}
        self._search_path = [self._folder, *sys.path]
        self._working_folder = Path.cwd()

    def load(self) -> ModuleType:
        loader = SourceFileLoader(self._path.stem, str(self._path))
        try:
            code = loader.source_to_code(self._path.read_bytes(), str(self._path))
        except (SyntaxError, ValueError) as error:
            raise InputError(f"--simulator: {self._path} is not valid Python: {error}. Mend it.") from error
        spec = spec_from_loader(loader.name, loader)
        assert spec is not None
        module = module_from_spec(spec)
        with self.running():
            sys.modules[loader.name] = module
            exec(code, vars(module))
        return module

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the user's code with its own imports, its prints on stderr and its exceptions as `RunError`."""
        self._swap()
        try:
            with redirect_stdout(sys.stderr):
                yield
        except (Exception, SystemExit) as error:
            raise RunError(f"The simulator raised {self._describe(error)}.") from error
        finally:
            self._swap()

    def _swap(self) -> None:
        """Exchange the modules, search path and working folder in use for those of the other side."""
        active = [name for name in list(sys.modules) if name.partition(".")[0] in self._names]
        leaving = {name: sys.modules.pop(name) for name in active}
        sys.modules.update(self._resting_modules)
        self._resting_modules = leaving
        sys.path, self._search_path = self._search_path, sys.path
        destination, self._working_folder = self._working_folder, Path.cwd()
        os.chdir(destination)

    def _describe(self, error: BaseException) -> str:
        """Word the exception, with the last line of the user's own code that it passed through."""
        frames = traceback.extract_tb(error.__traceback__)
        own = [f for f in frames if f.filename != __file__ and Path(f.filename).parent == self._path.parent]
        place = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
        return f"{type(error).__name__}: {error}{place}"
