"""The autoencoder and MLP, in Keras.

python nn/autoencoder_mlp.py [DATA] [KEY=VALUE ...]
"""

from nextrow import AutoencoderMLP
from utils import train

train(
    AutoencoderMLP(
        d_code=64,
        noise=0.1,  # on the encoder's inputs
        width=256,
        n_blocks=2,
        dropout=0.2,
        epochs=6,
        patience=3,  # epochs without a better loss on the stopping days
        batch_size=1024,
        learning_rate=0.001,
        weight_decay=0.0,
        transforms=["past_day_mean", "standardize"],
    )
)
