model:
  type: mlp
  hidden: [40, 24]
  init: /tmp/example/mlp-start.safetensors
data:
  train: /tmp/example/train.csv
  test: /tmp/example/test.csv
  normalize: standard
  task: classification
  shuffle: false
optimizer:
  type: adamw
  lr: 0.001
  weight_decay: 0.01
  eps: 0.0001
global_batch: 12
steps: 10
checkpoint:
  every_steps: 1000
  keep: 3
evaluation:
  every_steps: 0
prefetch: false
target: ipu2
random_seed: 0
replication_factor: 2
batches_per_step: 1
gradient_accumulation: 1
accumulation_reduction: mean
pipeline:
  schedule: grouped
  update_schedule: overlap_memory
recomputation: none
available_memory_proportion: 0.6
precision: float32
partials: float
shard_optimizer: true
optimizer_location: on_chip
max_cross_replica_sum_buffer_size: 10MiB
outlining: true
outline_threshold: 1
patterns: default
op_timeout: 30m0s
