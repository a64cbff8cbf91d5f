model: {"type": "mlp", "hidden": [40, 24], "init": "mlp-start.safetensors"}
data: {"train": "train.csv", "test": "test.csv", "shuffle": false}
steps: 20
global_batch: 12
optimizer: {"type": "adamw", "lr": 0.001, "eps": 0.0001, "weight_decay": 0.01}
