"""Write a competition's stand-in: a folder of small synthetic files in its layout."""

from pathlib import Path

from nextrow.competitions.files import SYNTHETIC
from nextrow.competitions.registry import CompetitionSource, find_competition
from nextrow.engine.errors import SettingsError
from nextrow.io.files import PathLike, replacing
from nextrow.io.writing import write_table

_MOST_DAYS, _MOST_SIGNAL = 10_000, 10


def make_competition_stand_in(
    competition: CompetitionSource,
    out: PathLike,
    *,
    days: int | None = None,
    seed: int = 0,
    signal: float = 1.0,
) -> Path:
    """Write a folder of small synthetic files in a competition's layout.

    Parameters
    ----------
    competition : slug, .py file or Competition
    days : int, optional
        By default, enough for a run.
    seed, signal
        Another seed gives another sample. A signal of 0 gives pure noise.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     made = make_competition_stand_in("mitsui", Path(folder, "mitsui"), days=5)
    ...     sorted(file.name for file in made.glob("*.csv"))
    ['target_pairs.csv', 'train.csv', 'train_labels.csv']
    """
    found = find_competition(competition or "")
    if found.stand_in is None:
        raise SettingsError(f"{found.slug} has no stand-in")
    if not (days is None or 1 <= days <= _MOST_DAYS) or seed < 0 or not 0 <= signal <= _MOST_SIGNAL:
        raise SettingsError(
            f"the days must be from 1 to {_MOST_DAYS:,}, the signal from 0 to {_MOST_SIGNAL}, and "
            "the seed zero or more"
        )
    with replacing(Path(out)) as draft:
        for name, table in found.stand_in(seed, signal, *filter(None, [days])).items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            write_table(draft / name, iter([table]))
        (draft / SYNTHETIC).write_text(f"These files are made up, in the layout of {found.slug}.\n")
    return Path(out)
