# A small GPT-2 that learns the bytes of any text file. Go ships with Newton's Opticks:
#
#   polaunch -n 2 train --config configs/gpt2.yaml \
#     --set data.train="$(go env GOROOT)/src/testdata/Isaac.Newton-Opticks.txt"
#
# Hugging Face Transformers loads the run's folder.
model:
  type: gpt2
  layers: 4
  width: 256
  heads: 4
  context: 128
optimizer: {type: adamw, lr: 0.001, weight_decay: 0.01}
global_batch: 16
steps: 500
checkpoint: {every_steps: 100, keep: 3}
