model:
  type: mlp
  hidden: [4]
data:
  train: /tmp/example/train.csv
  normalize: standard
  task: regression
  shuffle: true
optimizer:
  type: adamw
global_batch: 8
steps: 10
checkpoint:
  every_steps: 1000
  keep: 3
evaluation:
  every_steps: 0
prefetch: false
target: ipu2
random_seed: 0
replication_factor: 1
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
