"""The filter ResNet, in Keras. Name your own strong features with `major=[...]`.

python nn/filter_resnet.py [DATA] [KEY=VALUE ...]
"""

from nextrow import FilterResNet
from utils import train

train(FilterResNet(filter_dropout=0.4, epochs=6, batch_size=1024))
