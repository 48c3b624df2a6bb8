"""Attention across the symbols of each time step, in Torch.

python nn/attention.py [DATA] [KEY=VALUE ...]
"""

from nextrow import SymbolAttention
from utils import train

train(SymbolAttention(width=64, n_layers=1, n_heads=4, dropout=0.1, epochs=10))
