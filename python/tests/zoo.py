"""Small models for the ONNX tests. None has dropout, whose masks would differ from PyTorch's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import transformers
from torch import nn
from torchvision import models

CLASSES, VOCABULARY, CONTEXT = 5, 61, 12
# The rate for many batch norms on few samples. At the usual one, PyTorch's own float32 strays 0.07 from its float64.
GENTLE = 0.0005


class Model(NamedTuple):
    build: Callable[[], nn.Module]
    sample: tuple[int, ...] = (3, 32, 32)
    task: str = "images"  # or "tokens", which has a label for each row, or "next_token"
    rate: float = 0.02
    fused: str = ""  # the kinds of op that its patterns must become


def language(name: str, task: str = "next_token", fused: str = "", **settings: Any) -> Model:
    def build() -> nn.Module:
        kind = getattr(transformers, name)
        sizes = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
        tokens = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
        config = kind.config_class(**{**sizes, **tokens, "num_labels": CLASSES, "initializer_range": 0.1, **settings})
        for key, value in config.to_dict().items():
            if "drop" in key and isinstance(value, float):
                setattr(config, key, 0.0)
        return kind(config)

    return Model(build, (CONTEXT,), task, fused=fused)


def vision(name: str, **settings: Any) -> Model:
    kind = getattr(transformers, name)
    return Model(lambda: kind(kind.config_class(num_labels=CLASSES, **settings)))


def stirred(module: nn.Module) -> nn.Module:
    """Move the tensors that start as all zeros or ones, behind which a wrong gradient could hide."""
    with torch.no_grad():
        for tensor in module.state_dict().values():
            if tensor.is_floating_point() and tensor.min() == tensor.max():
                tensor.add_(0.1 * torch.rand_like(tensor))
    return module


class Odd(nn.Module):
    """Layers and functions that the families lack."""

    def __init__(self) -> None:
        super().__init__()
        # The exporter gives the result of a mean() the same name.
        self.register_buffer("mean", torch.tensor([0.1, 0.2, 0.3]).view(3, 1, 1))
        self.convs = nn.Sequential(
            nn.Conv2d(3, 8, (3, 2), stride=(2, 1), padding=2, dilation=2, padding_mode="reflect"),
            nn.GroupNorm(2, 8),
            nn.PReLU(8),
            nn.Conv2d(8, 12, 3, padding="same", groups=4),
            nn.InstanceNorm2d(12, affine=True),
            nn.ELU(),
            nn.AvgPool2d(3, 2, 1, ceil_mode=True, count_include_pad=False),
        )
        self.line = nn.Sequential(nn.Conv1d(12, 6, 3), nn.BatchNorm1d(6, momentum=0.3), nn.Mish(), nn.MaxPool1d(2))
        self.mix, self.temperature = nn.Parameter(torch.randn(6, 6) / 3), nn.Parameter(torch.tensor(1.5))
        self.unused, self.out = nn.Linear(2, 2), nn.Linear(6, CLASSES)
        self.out.bias.requires_grad_(False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.line(self.convs(x - self.mean).flatten(2))
        x = F.adaptive_avg_pool2d(x.mT.contiguous().mT.unsqueeze(2), 1).squeeze(2) + x  # exported as a Loop
        first, second = torch.einsum("bct,cd->btd", x, self.mix).chunk(2, dim=-1)
        x = torch.cat([F.leaky_relu(first).roll(1, 1), F.softplus(second).flip(1)], -1)
        return F.log_softmax(self.out(F.normalize(x.amax(1) + x.std(1))) * self.temperature, -1)


class Encoder(nn.Module):
    """PyTorch's own transformer, with a mask that depends on the input."""

    def __init__(self) -> None:
        super().__init__()
        self.embed, self.out = nn.Embedding(VOCABULARY, 16, padding_idx=0), nn.Linear(16, CLASSES)
        layer = nn.TransformerEncoderLayer(16, 2, 24, dropout=0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        kept = (tokens % 5 != 0).unsqueeze(-1)
        x = self.encoder(self.embed(tokens), src_key_padding_mask=~kept.squeeze(-1))
        return self.out((x * kept).sum(1) / kept.sum(1))


def mobilenet_v2() -> nn.Module:
    return models.MobileNetV2(CLASSES, 0.25, [[1, 16, 1, 1], [6, 24, 2, 2], [6, 32, 1, 2]], dropout=0)


def resnet(block: Any = models.resnet.BasicBlock, **settings: Any) -> nn.Module:
    return models.ResNet(block, [1, 1, 1, 1], CLASSES, **settings)


FAMILIES = {
    "resnet": Model(resnet, (3, 64, 64), rate=GENTLE),
    "densenet": Model(lambda: models.DenseNet(6, (2, 2), 12, 2, num_classes=CLASSES)),
    "mobilenet": Model(mobilenet_v2, rate=GENTLE),
    "vit": Model(
        lambda: models.VisionTransformer(32, 8, 2, 2, 24, 40, num_classes=CLASSES), fused="attention exact_gelu"
    ),
    "bert": language("BertForSequenceClassification", "tokens", "attention exact_gelu"),
    "llama": language(
        "LlamaForCausalLM", fused="attention rms_norm rotary silu", num_key_value_heads=2, tie_word_embeddings=True
    ),
    "odd": Model(Odd, (3, 11, 9)),
}

_VIT = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
_SWIN = {"embed_dim": 8, "depths": [2, 2], "num_heads": [2, 2], "window_size": [4, 4], "stochastic_depth_prob": 0}
_CONVNEXT = [models.convnext.CNBlockConfig(8, 16, 1), models.convnext.CNBlockConfig(16, None, 1)]
_EFFICIENT = [
    models.efficientnet.FusedMBConvConfig(1, 3, 1, 8, 8, 1),
    models.efficientnet.MBConvConfig(4, 5, 2, 8, 16, 2),
]

OTHERS = {
    "resnext": Model(lambda: resnet(models.resnet.Bottleneck, groups=8, width_per_group=4), (3, 64, 64), rate=GENTLE),
    "dilated": Model(
        lambda: resnet(models.resnet.Bottleneck, replace_stride_with_dilation=[False, True, True]), rate=GENTLE
    ),
    "mobilenet_v3": Model(lambda: models.mobilenet_v3_small(num_classes=CLASSES, dropout=0), (3, 64, 64)),
    "squeezenet": Model(lambda: models.squeezenet1_1(num_classes=CLASSES, dropout=0), (3, 48, 48)),
    "shufflenet": Model(lambda: models.ShuffleNetV2([1, 2, 1], [8, 16, 24, 32, 48], CLASSES), (3, 64, 64)),
    "efficientnet": Model(lambda: models.EfficientNet(_EFFICIENT, 0, 0, CLASSES)),
    "convnext": Model(lambda: models.ConvNeXt(_CONVNEXT, num_classes=CLASSES)),
    "swin": Model(lambda: models.SwinTransformer([2, 2], num_classes=CLASSES, **_SWIN)),
    "vgg": Model(
        lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(7), nn.Flatten(), nn.Linear(196, CLASSES))
    ),
    "hf_vit": vision("ViTForImageClassification", intermediate_size=40, **_VIT),
    "hf_dinov2": vision("Dinov2ForImageClassification", **_VIT),
    "hf_resnet": vision("ResNetForImageClassification", embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2]),
    "hf_mobilenet": vision(
        "MobileNetV1ForImageClassification", depth_multiplier=0.25, output_stride=8, classifier_dropout_prob=0.0
    )._replace(rate=GENTLE / 100),
    "encoder": Model(Encoder, (CONTEXT,), "tokens", fused="attention"),
    "bert_eager": language("BertForMaskedLM", fused="attention", attn_implementation="eager"),
    "roberta": language("RobertaForSequenceClassification", "tokens"),
    "distilbert": language("DistilBertForSequenceClassification", "tokens", hidden_dim=48),
    "albert": language("AlbertForSequenceClassification", "tokens", embedding_size=16),
    "llama_eager": language(
        "LlamaForCausalLM", fused="attention", num_key_value_heads=1, attn_implementation="eager", attention_bias=True
    ),
    "llama_classes": language("LlamaForSequenceClassification", "tokens"),
    "mistral": language("MistralForCausalLM", num_key_value_heads=2, sliding_window=5),
    "qwen3": language("Qwen3ForCausalLM", num_key_value_heads=2, head_dim=16),
    "gemma2": language("Gemma2ForCausalLM", num_key_value_heads=2, head_dim=8),
    "gpt2": language("GPT2LMHeadModel", fused="attention gelu"),
    "gpt_neox": language("GPTNeoXForCausalLM"),
    "phi": language("PhiForCausalLM"),
}
