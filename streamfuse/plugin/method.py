"""What every kind of plugin class shares: a name, and options that pydantic checks."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import walk_tb
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict

from streamfuse.errors import InputError, PluginError
from streamfuse.plugin.reserved import check_class


class Method(BaseModel):
    """Annotated class attributes are the options. An instance is immutable, so it is safe to share."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]
    kind: ClassVar[str]

    # The input columns that it wants to find in `context`. "{matcher}" in a name stands for each matcher's.
    if TYPE_CHECKING:  # pydantic lets a subclass assign only a ClassVar; mypy lets it compute only a property

        @property
        def context_columns(self) -> tuple[str, ...]: ...

    else:
        context_columns: ClassVar[tuple[str, ...]] = ()

    # Unless this is set, a normalizer or fuser is refused an input that has none of those columns.
    optional_context: ClassVar[bool] = False

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        check_class(cls)

    def updated(self, **options: Any) -> Self:
        """A checked copy with these options changed."""
        return type(self)(**{**{name: getattr(self, name) for name in type(self).model_fields}, **options})


def describe(method: Method) -> dict[str, Any]:
    """The table that a config file would hold for this method."""
    return {"name": method.name, **method.model_dump(mode="json")}


def is_built_in(method: Method) -> bool:
    return type(method).__module__.startswith(("streamfuse.", "streamfuse_builtin."))


def fault(method: Method, what: str, place: str | None = None) -> PluginError:
    return PluginError(f"The {method.kind} {method.name!r} ({place or type(method).__module__}) {what}")


def raised_at(error: BaseException, module: str) -> str | None:
    """The last line of this module that the error passed through, since a command shows no traceback."""
    places = [
        f"{Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == module
    ]
    return places[-1] if places else None


@contextmanager
def blamed(method: Method) -> Iterator[None]:
    """Name the plugin in any error that its code raises. An InputError stays the input's fault."""
    try:
        yield
    except (PluginError, MemoryError):
        raise
    except InputError as error:
        raise InputError(f"The {method.kind} {method.name!r} refuses the input: {error}") from error
    except (Exception, SystemExit) as error:
        place = raised_at(error, type(method).__module__)
        raise fault(method, f"raised {type(error).__name__}: {error}", place) from error
