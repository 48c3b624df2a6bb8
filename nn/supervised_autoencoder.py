"""The competition winner's net, in Torch.

python nn/supervised_autoencoder.py [DATA] [KEY=VALUE ...]
"""

from nextrow import SupervisedAutoencoder
from utils import train

train(SupervisedAutoencoder(d_code=96, epochs=6, batch_size=1024, loss_weight="abs_resp"))
