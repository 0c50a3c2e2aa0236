"""Jinja2 templates: the fleet's own, then the built-in ones."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jinja2

from ..host.request import MAX_FILE_BYTES
from . import document

UNIT_TEMPLATE = "hermes-gateway.service.j2"


class _Loader(jinja2.FileSystemLoader):
    def get_source(
        self, environment: jinja2.Environment, template: str
    ) -> tuple[str, str, Callable[[], bool]]:
        for path in (Path(directory, template) for directory in self.searchpath):
            if path.is_file() and path.stat().st_size > document.MAX_FILE_BYTES:
                raise ValueError(
                    f"{template} is over the limit of {document.MAX_FILE_BYTES >> 20} MiB"
                )
        return super().get_source(environment, template)


@functools.cache
def _environment(fleet: Path) -> jinja2.Environment:
    directories = [fleet / "templates", Path(__file__).parent / "templates"]
    return jinja2.Environment(
        loader=_Loader(directories, encoding="utf-8-sig"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(fleet: Path, name: str, **variables: Any) -> str:
    """Raises ValueError with a message for the operator."""
    with _explained(f"templates/{name}"):
        return _rendered(_environment(fleet).get_template(name), variables)


def render_file(fleet: Path, name: str, content: bytes, variables: Mapping[str, Any]) -> str:
    """Like `render`, for a file from elsewhere in the fleet. It may include the templates."""
    with _explained(name):
        return _rendered(_environment(fleet).from_string(content.decode("utf-8-sig")), variables)


def _rendered(template: jinja2.Template, variables: Mapping[str, Any]) -> str:
    output = io.BytesIO()
    for piece in template.generate(variables):
        output.write(piece.encode())
        if output.tell() > MAX_FILE_BYTES:
            raise ValueError(f"its output is over the limit of {MAX_FILE_BYTES >> 20} MiB")
    return output.getvalue().decode()


@contextmanager
def _explained(file: str) -> Iterator[None]:
    try:
        yield
    except jinja2.TemplateNotFound as error:
        raise ValueError(f"there is no templates/{error.name}") from None
    except jinja2.TemplateSyntaxError as error:
        place = f"templates/{error.name}" if error.name else file
        raise ValueError(f"{place}:{error.lineno}: {error.message}") from None
    except UnicodeDecodeError:
        raise ValueError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except Exception as error:  # A template's expressions can raise anything.
        raise ValueError(f"{file}: {error}") from None
