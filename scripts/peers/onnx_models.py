"""The models of scripts/bench-onnx.py."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torchvision
import transformers
from torch import nn
from torchvision.models.resnet import BasicBlock

CONTEXT = 128


def resnet20() -> nn.Module:
    """The ResNet that He and others made for CIFAR-10."""
    layers, before = [nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU(inplace=True)], 16
    for width in 16, 16, 16, 32, 32, 32, 64, 64, 64:
        shortcut = nn.Sequential(nn.Conv2d(before, width, 1, 2, bias=False), nn.BatchNorm2d(width))
        layers.append(BasicBlock(before, width, width // before, shortcut if width > before else None))
        before = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def llama() -> nn.Module:
    sizes = {"hidden_size": 256, "intermediate_size": 704, "num_hidden_layers": 4, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=256, num_key_value_heads=2, use_cache=False, **sizes)
    return transformers.LlamaForCausalLM(config)


def gpt2() -> nn.Module:
    """The model of configs/gpt2.yaml."""
    sizes = {"n_embd": 256, "n_layer": 4, "n_head": 4, "n_positions": CONTEXT}
    dropout = {"embd_pdrop": 0, "resid_pdrop": 0, "attn_pdrop": 0}
    config = transformers.GPT2Config(vocab_size=256, use_cache=False, **sizes, **dropout)
    return transformers.GPT2LMHeadModel(config)


class Model(NamedTuple):
    build: Callable[[], nn.Module]
    batch: int
    images: bool

    def samples(self, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        if self.images:
            return torch.randn(count, 3, 32, 32), torch.randint(10, (count,))
        tokens = torch.randint(256, (count, CONTEXT + 1))
        return tokens[:, :-1], tokens[:, 1:]


MODELS = {
    "resnet20": Model(resnet20, 64, True),
    "resnet18": Model(lambda: torchvision.models.resnet18(num_classes=10), 64, True),
    "llama": Model(llama, 16, False),
    "gpt2": Model(gpt2, 16, False),
}
