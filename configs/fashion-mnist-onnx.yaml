# A convolutional network of your own on Fashion-MNIST, from Debian's dataset-fashion-mnist. docs/onnx.md exports one.
#
#   polaunch -n 2 train --config configs/fashion-mnist-onnx.yaml --set model.file=net.onnx
model: {type: onnx}
data:
  train: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
  test: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
optimizer: {type: adamw, lr: 0.002, schedule: {type: cosine}}
global_batch: 128
epochs: 3
