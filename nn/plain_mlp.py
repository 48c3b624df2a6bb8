"""The plain MLP, in Keras: the control that other nets should beat.

python nn/plain_mlp.py [DATA] [KEY=VALUE ...]
"""

from nextrow import PlainMLP
from utils import train

train(
    PlainMLP(
        width=150,
        n_blocks=3,
        dropout=0.2,
        epochs=6,
        patience=3,  # epochs without a better loss on the stopping days
        batch_size=1024,
        learning_rate=0.001,
        weight_decay=0.0,
        label_smoothing=0.005,
        transforms=["past_day_mean", "standardize"],
    )
)
