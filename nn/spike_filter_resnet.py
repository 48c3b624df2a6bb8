"""The filter ResNet with the spike embedding, in Keras.

python nn/spike_filter_resnet.py [DATA] [KEY=VALUE ...]
"""

from nextrow import SpikeFilterResNet
from utils import train

train(SpikeFilterResNet(d_code=4, epochs=6, batch_size=1024))
