"""The options that decide how scores are read, normalized and fused."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from streamfuse.errors import SettingsError

if TYPE_CHECKING:
    from streamfuse.plugin.registry import Registry
    from streamfuse.runtime.configuration import Configuration
    from streamfuse.scoring.plan import Plan
    from streamfuse.scoring.settings import Settings

log = logging.getLogger(__name__)

METHOD = "NAME[:key=value,...]"

Json = Annotated[bool, Option("--json", help="Print the figures as JSON.")]
Plugins = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE.py", help="A local plugin. Repeatable.")
]


@dataclass(frozen=True, kw_only=True)
class MatcherOptions:
    """What every command that reads scores needs to know about them."""

    distance: Annotated[
        list[str] | None,
        Option(metavar="MATCHER", help="A matcher whose lower scores are better. Repeatable."),
    ] = None
    similarity: Annotated[
        list[str] | None,
        Option(
            metavar="MATCHER", help="One whose higher scores are better, despite appearances. Repeatable."
        ),
    ] = None
    missing: Annotated[
        str | None,
        Option(
            metavar="VALUE|none", help="The score that marks a failed comparison. Default: -1 and its like."
        ),
    ] = None
    ids: Annotated[
        str | None, Option(metavar="same|different", help="Whether ids such as 007 and 7 are one candidate.")
    ] = None
    exclude_self: Annotated[
        bool, Option("--exclude-self", help="Leave out the candidate that has the probe's own id.")
    ] = False
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings. Flags override them.")] = None
    plugin: Plugins = None

    @cached_property
    def registry(self) -> "Registry":
        from streamfuse.plugin.registry import Registry

        return Registry(self.plugin or ())

    def layers(self) -> list[dict[str, Any]]:
        from streamfuse.scoring.settings import read_config

        directions = {name: {"direction": "distance"} for name in self.distance or ()}
        for name in self.similarity or ():
            if name in (self.distance or ()):
                raise SettingsError(f"--distance and --similarity both name {name!r}.")
            directions[name] = {"direction": "similarity"}
        flags = {"missing": self.missing, "ids": self.ids, "exclude_self": self.exclude_self or None}
        return [read_config(self.config) if self.config else {}, {**flags, "matchers": directions}]


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(MatcherOptions):
    normalizer: Annotated[
        str | None, Option(metavar=METHOD, help="Default: surprisal. Join several with + to chain them.")
    ] = None
    fusion: Annotated[
        str | None,
        Option(
            metavar=METHOD,
            help="Default: adaptive, or sum with a normalizer, weight or threshold.",
        ),
    ] = None
    weight: Annotated[
        list[str] | None, Option(metavar="MATCHER=W", help="A matcher's weight. Default: 1. Repeatable.")
    ] = None
    model: Annotated[
        Path | None, Option(metavar="MODEL.json", help="Methods and a threshold from `streamfuse fit`.")
    ] = None
    top: Annotated[int | None, Option(metavar="K", help="Candidates per result. Default: 10.")] = None
    threshold: Annotated[
        float | None, Option(metavar="SCORE", help="The lowest fused score that is a match.")
    ] = None
    expected_rejections: Annotated[
        float | None,
        Option(metavar="SHARE", help="The share of probes that fall short of it when all is well."),
    ] = None
    cutoff: Annotated[
        float | None, Option(metavar="SHARE", help="Fuse only this top share of each matcher's scores.")
    ] = None
    no_quarantine: Annotated[
        bool, Option("--no-quarantine", help="Keep a failed matcher in the fusion; only raise the alert.")
    ] = False

    def layers(self) -> list[dict[str, Any]]:
        flags: dict[str, Any] = {
            "normalizer": self.normalizer,
            "fusion": self.fusion,
            "matchers": _by_matcher("weight", "W", self.weight),
            "top": self.top,
            "threshold": self.threshold,
            "cutoff": self.cutoff,
            "quarantine": False if self.no_quarantine else None,
        }
        if self.expected_rejections is not None:
            flags["rules"] = {"system_error": {"expected_rejections": self.expected_rejections}}
        return [*super().layers(), flags]

    def unchecked_settings(self) -> "Settings":
        """Their methods are only named so far, and may not exist or suit each other."""
        from streamfuse.scoring.model import load_settings

        return load_settings(self.model, *self.layers(), registry=self.registry)

    def settings(self) -> "Settings":
        """Checked, but perhaps not fitted. Ask before reading any input, so that a typo costs no wait."""
        from streamfuse.scoring.planning import check_settings

        settings = self.unchecked_settings()
        check_settings(settings, self.registry)
        return settings

    def configuration(self) -> "Configuration":
        """For a stream. Ask before reading any input, too."""
        from streamfuse.runtime.configuration import Configuration

        configuration = Configuration.of(*self.layers(), model=self.model, registry=self.registry)
        settings = configuration.settings
        if self.expected_rejections is not None and settings.threshold is None and settings.fpir is None:
            log.warning("--expected-rejections has no effect: without a threshold, no probe is rejected.")
        return configuration

    def plan(self, matchers: Sequence[str]) -> "Plan":
        return self.configuration().for_matchers(matchers).plan


@dataclass(frozen=True, kw_only=True)
class StreamOptions(ScoringOptions):
    """For the commands that answer a stream."""

    fpir: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="Instead of a threshold: the share of searches without a mate that may match. Needs labels.",
        ),
    ] = None
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="Also watch each value of this column, such as a site.")
    ] = None
    mode: Annotated[
        list[str] | None,
        Option(metavar="MATCHER=active|shadow|off", help="A shadow does not count. Repeatable."),
    ] = None
    quarantined: Annotated[
        list[str] | None,
        Option(
            metavar="MATCHER=true|false",
            help="Take one out or put it back, by hand. Repeatable.",
        ),
    ] = None

    def layers(self) -> list[dict[str, Any]]:
        return [
            *super().layers(),
            {"fpir": self.fpir, "by": self.by, "matchers": _by_matcher("mode", "MODE", self.mode)},
            {"matchers": _by_matcher("quarantined", "true", self.quarantined)},
        ]


def _by_matcher(key: str, example: str, flags: Sequence[str] | None) -> dict[str, dict[str, str]]:
    matchers: dict[str, dict[str, str]] = {}
    for flag in flags or ():
        name, _, value = flag.rpartition("=")
        if not name or name in matchers:
            raise SettingsError(
                f"Cannot read --{key} {flag!r}. Write --{key} MATCHER={example}, once for each matcher."
            )
        matchers[name] = {key: value}
    return matchers
