"""`from iter_env import make_env`, or `python iter_env.py BUNDLE DATA` to replay a bundle."""

from nextrow.kaggle.iterator import make_env

__all__ = ["make_env"]

if __name__ == "__main__":
    from nextrow.cli.main import main

    main("replay")
