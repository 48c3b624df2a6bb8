"""Share a run's minutes among its folds and its seeds."""

from dataclasses import replace

from nextrow.experiment.preparation import Experiment, noted

# Of the minutes: what training may take, and what the folds may. Serving and the report follow.
_TRAINING_SHARE, _FOLD_SHARE = 0.7, 0.35
# A refit has more days than the last fold, which also trained past its best round.
_REFIT_COST = 1.2


def within_budget(experiment: Experiment, fold_seconds: float, n_workers: int) -> Experiment:
    """With the latest folds and the first seeds that fit, but at least one of each.

    `fold_seconds` is what all the last fold's jobs took together.
    """
    config, plan = experiment.config, experiment.plan
    assert config.minutes is not None
    n_fits = 60 * config.minutes * n_workers / max(fold_seconds, 1e-3)
    n_folds = min(max(int(_FOLD_SHARE * n_fits), 1), len(plan.folds))
    fold_seeds = config.seeds[: config.n_fold_seeds]
    n_refits = (_TRAINING_SHARE * n_fits - n_folds) * len(fold_seeds) / _REFIT_COST
    seeds = config.seeds[: max(int(n_refits), len(fold_seeds))]
    if (n_folds, seeds) == (len(plan.folds), config.seeds):
        return experiment
    note = (
        f"To fit {config.minutes:g} minutes, it used {n_folds} of {len(plan.folds)} folds and "
        f"{len(seeds)} of {len(config.seeds)} seeds."
    )
    config, plan = (
        config.model_copy(update={"seeds": seeds}),
        plan._replace(folds=plan.folds[-n_folds:]),
    )
    return noted(replace(experiment, config=config, plan=plan), note)
