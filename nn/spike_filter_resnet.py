"""The filter ResNet with the spike embedding, in Keras.

python nn/spike_filter_resnet.py [DATA] [KEY=VALUE ...]
"""

from nextrow import SpikeFilterResNet
from utils import train

train(
    SpikeFilterResNet(
        width=256,
        d_code=4,  # each spike's embedding
        dropout=0.2,
        filter_dropout=0.4,
        epochs=6,
        patience=3,  # epochs without a better loss on the stopping days
        batch_size=1024,
        learning_rate=0.001,
        weight_decay=0.0,
        transforms=["spike_codes", "past_day_mean", "standardize"],
    )
)
