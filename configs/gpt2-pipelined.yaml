# An 8-layer GPT-2 in mixed precision, too large for one IPU of 64 tiles and so pipelined over four.
#
#   polaunch compile --config configs/gpt2-pipelined.yaml --set data.train=FILE
#   polaunch -n 2 train --config configs/gpt2-pipelined.yaml --set data.train=FILE
model: {type: gpt2, layers: 8, width: 256, heads: 4, context: 128, dropout: 0.1}
optimizer:
  type: adamw
  lr: 0.001
  max_grad_norm: 1
  loss_scaling: auto
  schedule: {type: cosine, warmup_steps: 20, final_factor: 0.1}
  groups:
    - {match: "*.bias", weight_decay: 0}
    - {match: "*.ln_*", weight_decay: 0}
micro_batch: 1
gradient_accumulation: 8  # four stages need at least seven
steps: 500
precision: mixed
tiles_per_ipu: 64
pipeline: {stages: 4}
recomputation: standard
