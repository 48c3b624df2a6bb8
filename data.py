"""Download, generate or prepare data: `python data.py --help`. The same as `nextrow data`."""

from nextrow.cli.main import main

if __name__ == "__main__":
    main("data")
