"""Your own Keras net, through the same folds into the same bundle.

python nn/own_keras_net.py [DATA] [KEY=VALUE ...]
"""

import nextrow
from utils import train


class WideAndDeep(nextrow.KerasLearner):
    width: int = 64

    def build(self, training):
        import keras
        from keras import layers

        row = keras.Input((training.n_features,))
        deep = layers.Dropout(0.2)(layers.Dense(self.width, activation="gelu")(row))
        head = layers.Dense(training.n_targets, kernel_initializer="zeros")
        return keras.Model(row, head(layers.concatenate([row, deep])))


train(WideAndDeep(epochs=5, batch_size=1024, learning_rate=0.003))
