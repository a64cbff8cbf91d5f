model: {"type": "gpt2", "layers": 2, "width": 16, "heads": 2, "context": 16, "init": "gpt2-start.safetensors"}
data: {"train": "train.txt", "test": "test.txt", "shuffle": false}
steps: 10
global_batch: 12
optimizer: {"type": "adamw", "lr": 0.001, "eps": 0.0001, "weight_decay": 0.01}
