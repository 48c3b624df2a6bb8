"""The strategies that learn, as jobs. Only their workers load Torch."""

from nextrow.execution.kept_calls import KeptCall
from nextrow.progress import Report
from nextrow.studies.trader.config import TraderConfig
from nextrow.studies.trader.stopping import Learned
from nextrow.studies.trader.stretches import TapeSplit

AGENT, SB3 = "transformer_ppo", "sb3_ppo"
# The parts of the config that each reads, beside the terms. The slowest come first.
LEARNERS = {SB3: ["sb3"], AGENT: ["net", "ppo"], "transformer": ["net", "ppo", "supervised"]}


def learning_call(name: str, split: TapeSplit, config: TraderConfig, seed: int) -> KeptCall:
    own = TraderConfig(**{part: getattr(config, part) for part in ("terms", *LEARNERS[name])})
    libraries = ("stable_baselines3",) * (name == SB3)
    return KeptCall(f"{name}, seed {seed}", "torch", _learn, (name, split, own, seed), libraries)


def _learn(
    name: str, split: TapeSplit, config: TraderConfig, seed: int, n_threads: int, report: Report
) -> Learned:
    import torch

    from nextrow.studies.trader import ppo, supervised

    # The nets are too small to gain from threads, and a seed then gives the same on any count.
    torch.set_num_threads(1)
    if name == SB3:
        from nextrow.studies.trader.sb3 import train_sb3

        return train_sb3(split, config, seed, report)
    train = ppo.train_ppo if name == AGENT else supervised.train_supervised
    return train(split, config, seed, report)
