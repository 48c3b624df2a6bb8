"""A small GRU along each symbol's steps, in Torch. The table's other labels help it learn.

python nn/gru.py [DATA] [KEY=VALUE ...]
"""

from nextrow import GRU
from utils import train

train(
    GRU(
        width=64,
        n_layers=1,
        head_widths=[64],
        n_heads=0,  # above 0, attention across the symbols comes before each layer
        state="auto",  # or "day" to restart each day, or "carry"
        window=32,
        dropout=0.1,
        epochs=10,
    ),
)
