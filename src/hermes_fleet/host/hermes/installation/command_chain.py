"""Following a command through links and shell scripts to the Python program that it starts.

Nothing is run: a start of Hermes takes seconds, and may install libraries and migrate the home.
"""

from __future__ import annotations

import ast
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

MAX_SCRIPT_BYTES = 64 << 10
MAX_SCRIPT_COUNT = 16
_MAX_VALUE_LENGTH = 4096

_WORD = r"""(?:[^\s'"\\;&|()]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+"""
_TOKEN = re.compile(rf"\\\n|#[^\n]*|(?P<word>{_WORD})|(?P<separator>[;&|()\n])", re.DOTALL)
_SCRIPT_DIRECTORY = re.compile(
    r"""\$\(dirname (?:-- )?(?:"?\$0"?|"?\$\((?:readlink -f|realpath) (?:-- )?"?\$0"?\)"?)\)"""
)
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?-([^{}]*))?\}|^~(?=/)")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_SHELL = re.compile(r"(?:ba|da|k|z|a)?sh")
PYTHON_PROGRAM = re.compile(r"python[\d.]*")
_HERMES_MODULE = re.compile(r"\bhermes_(?:cli|agent|bootstrap)\b")
# How the installer's launcher puts the checkout on the import path.
_IMPORT_PATH = re.compile(r"""sys\.path\.insert\(0, ('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\)""")
# Words that leave the lookup of the next one to this shell's PATH.
_PREFIXES = frozenset("exec env command nice nohup export then else do {".split())
# After these, a path is another machine's or a container's.
_REMOTE_COMMANDS = frozenset("ssh docker podman nerdctl kubectl lxc incus chroot".split())


class ChainError(Exception):
    """The chain does not lead to one Hermes. The message names the file at which it ends."""


class EntryPoint(NamedTuple):
    # The last file of the chain: a console script, a launcher, or a wrapper around Python.
    program: Path
    interpreter: Path
    # A directory that the program itself puts on Python's import path.
    import_directory: Path | None


def trace_command(command: Path, home: Path, content: bytes | None = None) -> EntryPoint:
    """`content` stands in for the file, if that is only planned."""
    search_path = os.pathsep.join([str(home / ".local/bin"), os.environ.get("PATH", os.defpath)])
    return _Tracer().trace_file(command, {"HOME": str(home), "PATH": search_path}, content)


class _Tracer:
    def __init__(self) -> None:
        self._script_count = 0

    def trace_file(
        self, path: Path, variables: Mapping[str, str], content: bytes | None = None
    ) -> EntryPoint:
        if content is None:
            path = Path(os.path.realpath(path))
            content = _read_script(path)
        self._script_count += 1
        if self._script_count > MAX_SCRIPT_COUNT:
            raise ChainError(f"{path} is in a loop, or a chain of over {MAX_SCRIPT_COUNT} scripts")
        text = os.fsdecode(content)
        shebang = text.partition("\n")[0].removeprefix("#!").split()
        interpreter = next((word for word in shebang if not re.match(r"-|.*/env$", word)), "")
        if _SHELL.fullmatch(os.path.basename(interpreter)):
            return self._trace_shell_script(path, text, dict(variables))
        if PYTHON_PROGRAM.fullmatch(os.path.basename(interpreter)) and _HERMES_MODULE.search(text):
            return EntryPoint(path, _find_program(interpreter, variables), path.parent)
        raise ChainError(
            f"{path} is neither a shell script nor a Python script that imports Hermes"
        )

    def _trace_shell_script(self, path: Path, text: str, variables: dict[str, str]) -> EntryPoint:
        variables.update({"0": str(path), "_SCRIPT_DIRECTORY": str(path.parent)})
        entry_points, error = set(), ChainError(f"{path} passes its arguments to no program")
        for words in _parse_commands(text, variables):
            try:
                entry_points.add(self._trace_words(path, words, variables))
            except ChainError as command_error:
                error = command_error
                # Other commands may only log the arguments. This one takes the script's place.
                if "exec" in words:
                    raise
        if len(entry_points) > 1:
            raise ChainError(f"{path} chooses between {len(entry_points)} installations")
        if not entry_points:
            raise error
        return entry_points.pop()

    def _trace_words(self, script: Path, words: list[str], variables: dict[str, str]) -> EntryPoint:
        """The program is the command's first word, or a path among a wrapper's arguments."""
        error = ChainError(f"{script} names no Hermes program by its full path")
        is_command_word = True
        for index, word in enumerate(words):
            if word in _PREFIXES or word.startswith("-") or _ASSIGNMENT.match(word):
                continue
            name = os.path.basename(word)
            if name in _REMOTE_COMMANDS:
                raise ChainError(f"{script} runs Hermes through {name}, not on this host itself")
            # A wrapper such as `uv run` looks up a bare name by rules of its own.
            if is_command_word or "/" in word:
                try:
                    program = _find_program(word, variables)
                    if PYTHON_PROGRAM.fullmatch(name):
                        return _trace_python(script, program, words[index + 1 :], variables)
                    return self.trace_file(program, variables)
                except ChainError as word_error:
                    error = word_error if "hermes" in word else error
            is_command_word = False
        raise error


def _read_script(path: Path) -> bytes:
    if not os.path.isfile(path):
        raise ChainError(f"{path} is missing")
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SCRIPT_BYTES + 1)
    except OSError as error:
        raise ChainError(f"{path} cannot be read ({error.strerror})") from None
    if not content.startswith(b"#!") or len(content) > MAX_SCRIPT_BYTES:
        raise ChainError(f"{path} is not a script of at most {MAX_SCRIPT_BYTES >> 10} KiB")
    return content


def _parse_commands(text: str, variables: dict[str, str]) -> Iterator[list[str]]:
    """The commands that get the script's arguments. `variables` follows the script up to each."""
    words: list[str] = []
    for token in _TOKEN.finditer(_SCRIPT_DIRECTORY.sub("${_SCRIPT_DIRECTORY}", text) + "\n"):
        if token["word"]:
            words.append(_expand_variables("".join(shlex.split(token["word"])), variables))
        elif token["separator"]:
            arguments = [word for word in words if word not in _PREFIXES]
            for assignment in filter(None, map(_ASSIGNMENT.match, arguments)):
                value = _expand_variables(assignment[2], variables)
                variables[assignment[1]] = value[:_MAX_VALUE_LENGTH]
            match [word for word in arguments if not _ASSIGNMENT.match(word)]:
                case ["cd", directory]:
                    variables["PWD"] = os.path.join(variables.get("PWD", ""), directory)
                case ["." | "source", file] if file.endswith("/activate"):
                    directory = os.path.join(variables.get("PWD", ""), os.path.dirname(file))
                    variables["PATH"] = f"{directory}{os.pathsep}{variables['PATH']}"
            if "$@" in words:
                yield words[: words.index("$@")]
            words = []


def _expand_variables(word: str, variables: Mapping[str, str]) -> str:
    def get_value(match: re.Match[str]) -> str:
        default = _expand_variables(match[3], variables) if match[3] else match[0]
        return variables.get(match[1] or match[2] or "HOME", default)

    return _VARIABLE.sub(get_value, word)


def _find_program(word: str, variables: Mapping[str, str]) -> Path:
    """Links are not resolved: Python finds its virtual environment by the path that started it."""
    if "/" in word:
        path: str | None = os.path.join(variables.get("PWD", ""), word)
    else:
        path = shutil.which(word, path=variables["PATH"])
    if not (path and os.path.isabs(path)):
        raise ChainError(f"the program `{word}` was not found")
    return Path(os.path.normpath(path))


def _trace_python(
    script: Path, interpreter: Path, arguments: Sequence[str], variables: Mapping[str, str]
) -> EntryPoint:
    for index, argument in enumerate(arguments):
        if argument in ("-c", "-m") and _HERMES_MODULE.search(
            code := "".join(arguments[index + 1 :][:1])
        ):
            match = _IMPORT_PATH.search(code)
            directory = ast.literal_eval(match[1]) if match else variables.get("PYTHONPATH")
            directory = (directory or variables.get("PWD", "")).partition(os.pathsep)[0]
            return EntryPoint(script, interpreter, Path(directory) if directory else None)
        if "/" in argument or argument == "hermes":
            path = Path(os.path.realpath(os.path.join(variables.get("PWD", "/"), argument)))
            if _HERMES_MODULE.search(os.fsdecode(_read_script(path))):
                return EntryPoint(script, interpreter, path.parent)
    raise ChainError(f"{script} runs {interpreter} without a module or script of Hermes")
