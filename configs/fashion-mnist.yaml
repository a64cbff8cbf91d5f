# A 784-512-256-10 MLP on Fashion-MNIST (Zalando Research, MIT licence).
#
#   sudo apt-get install dataset-fashion-mnist
#   polaunch -n 2 train --config configs/fashion-mnist.yaml
#
# Any replica count that divides the global batch works.
model:
  type: mlp
  hidden: [512, 256]
data:
  train: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
  test: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
optimizer: {type: adamw, lr: 0.001, weight_decay: 0.01}
global_batch: 256
epochs: 5
