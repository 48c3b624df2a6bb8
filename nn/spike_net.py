"""The spike net, in Torch: features that repeat one value exactly get an embedding.

python nn/spike_net.py [DATA] [KEY=VALUE ...]
"""

from nextrow import SpikeNet
from utils import train

train(SpikeNet(d_code=4, epochs=6, batch_size=1024, targets={"n_denoised": 1}))
