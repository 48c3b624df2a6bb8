"""The filter ResNet, in Keras.

python nn/filter_resnet.py [DATA] [KEY=VALUE ...]
"""

from nextrow import FilterResNet
from utils import train

train(
    FilterResNet(
        major=None,  # your strong features; by default, the half that correlate most
        width=256,
        dropout=0.2,
        filter_dropout=0.4,  # on the other features
        epochs=6,
        patience=3,  # epochs without a better loss on the stopping days
        batch_size=1024,
        learning_rate=0.001,
        weight_decay=0.0,
        transforms=["past_day_mean", "standardize"],
    )
)
