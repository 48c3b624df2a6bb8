"""The autoencoder and MLP, in Keras.

python nn/autoencoder_mlp.py [DATA] [KEY=VALUE ...]
"""

from nextrow import AutoencoderMLP
from utils import train

train(AutoencoderMLP(d_code=64, noise=0.1, epochs=6, batch_size=1024))
