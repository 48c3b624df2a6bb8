"""The plain MLP, in Keras: the control that other nets should beat.

python nn/plain_mlp.py [DATA] [KEY=VALUE ...]
"""

from nextrow import PlainMLP
from utils import train

train(PlainMLP(width=150, n_blocks=3, epochs=6, batch_size=1024))
