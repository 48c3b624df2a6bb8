"""Finding a competition: by its slug, in a user's file, or from a table's columns."""

import os
import runpy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from nextrow.competitions import (
    drw,
    g_research,
    hull,
    jane_street_2020,
    jane_street_2024,
    jpx,
    mitsui,
    optiver,
    ubiquant,
)
from nextrow.competitions.competition import Competition
from nextrow.engine.bundle import Bundle
from nextrow.engine.errors import NextrowError, SettingsError
from nextrow.io.files import PathLike
from nextrow.metrics.metric import Metric

CompetitionSource = Competition | PathLike | None

_MODULES = jane_street_2020, jane_street_2024, optiver, hull, mitsui, jpx, ubiquant, g_research, drw
COMPETITIONS: dict[str, Competition] = {m.COMPETITION.slug: m.COMPETITION for m in _MODULES}


def find_competition(competition: Competition | PathLike) -> Competition:
    """A competition, by its slug or a unique start of it, or the one that a Python file defines.

    Examples
    --------
    >>> find_competition("hull")
    <the competition hull-tactical-market-prediction>
    """
    if isinstance(competition, Competition):
        return competition
    name = os.fspath(competition)
    return _defined_in(Path(name)) if name.endswith(".py") else find_slug(name)


def find_slug(name: str) -> Competition:
    """The built-in competition whose slug alone starts so."""
    matches = [slug for slug in COMPETITIONS if slug.startswith(name)]
    if len(matches) != 1:
        raise SettingsError(
            f"no competition {name!r}; choose one of {', '.join(matches or COMPETITIONS)}, or give "
            "--competition the .py file that describes it"
        )
    return COMPETITIONS[matches[0]]


def recognise(columns: Iterable[str]) -> Competition | None:
    """The competition whose table has these columns."""
    columns = list(columns)
    return next((c for c in COMPETITIONS.values() if c.recognises(columns)), None)


def usual_competition(in_steps: bool) -> Competition:
    """The one whose API plays a table that belongs to none."""
    return (jane_street_2024 if in_steps else jane_street_2020).COMPETITION


def competition_of(bundle: Bundle, named: CompetitionSource) -> Competition | None:
    """The one that is named, or the bundle's own. A bundle with none may fit the usual one."""
    if named is not None:
        return find_competition(named)
    if bundle.competition is None:
        usual = usual_competition(bundle.in_steps)
        return None if usual.misfit(bundle) else usual
    if bundle.competition not in COMPETITIONS:
        raise SettingsError(
            f"the bundle is for {bundle.competition}; give the file that describes it, with "
            "--competition FILE.py"
        )
    return COMPETITIONS[bundle.competition]


def starting_configs() -> dict[str, Mapping[str, Any]]:
    """By a short name, under which each serves as a preset."""
    return {c.title.lower(): c.config for c in COMPETITIONS.values() if c.config}


def competition_metrics() -> list[Metric]:
    """For `find_metric`, so that any table can be scored as a competition is."""
    return [competition.scoring for competition in COMPETITIONS.values()]


def _defined_in(file: Path) -> Competition:
    if not file.is_file():
        raise SettingsError(f"{file}: no such file")
    try:
        values = runpy.run_path(str(file)).values()
    except Exception as error:
        kind = "" if isinstance(error, NextrowError) else f"{type(error).__name__}: "
        raise SettingsError(f"{file}: {kind}{error}") from error
    found = {v for v in values if isinstance(v, Competition)} - set(COMPETITIONS.values())
    if len(found) != 1:
        raise SettingsError(f"{file}: it must define one nextrow.Competition, and has {len(found)}")
    return found.pop()
