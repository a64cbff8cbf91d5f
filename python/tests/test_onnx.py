"""Exports modules, trains them with the installed command, and holds the result to PyTorch's."""

import copy
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn
from torch.nn.utils import parameters_to_vector

import polaunch
import zoo
from jobs import TWO_HOSTS, Jobs

REPLICAS, MICRO_BATCH, STEPS, RATE = 3, 5, 4, 0.02
BATCH = REPLICAS * MICRO_BATCH
SGD = f"--set 'optimizer={{type: sgd, lr: {RATE}, momentum: 0.5}}' --set data.shuffle=false"

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def one_thread_and_one_seed() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "model" in metafunc.fixturenames:
        chosen = zoo.FAMILIES | (zoo.OTHERS if metafunc.config.getoption("--zoo") else {})
        metafunc.parametrize("model", chosen.values(), ids=chosen.keys())


def save_data(model: zoo.Model, folder: Path) -> tuple[torch.Tensor, torch.Tensor]:
    n = STEPS * BATCH
    if model.task == "next_token":
        tokens = torch.randint(zoo.VOCABULARY, (n * zoo.CONTEXT + 1,))
        np.savez(folder / "data.npz", tokens=tokens)
        return tokens[:-1].view(n, -1), tokens[1:].view(n, -1)
    x = torch.randn(n, *model.sample) if model.task == "images" else torch.randint(zoo.VOCABULARY, (n, *model.sample))
    y = torch.randint(zoo.CLASSES, (n,))
    np.savez(folder / "data.npz", x=x, y=y)
    return x, y


def loss_of(module: nn.Module, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    output = module(x)
    return F.cross_entropy(getattr(output, "logits", output).flatten(0, -2), y.flatten())


def train_in_pytorch(module: nn.Module, x: torch.Tensor, y: torch.Tensor, rate: float = RATE) -> list[float]:
    """Each replica has the batch statistics of its own samples, and the running ones are averaged."""
    optimizer, losses = torch.optim.SGD(module.parameters(), rate, momentum=0.5), []
    for inputs, labels in zip(x.split(BATCH), y.split(BATCH), strict=True):
        optimizer.zero_grad()
        buffers = [buffer for name, buffer in module.named_buffers() if "running" in name or "tracked" in name]
        before, after, total = [buffer.clone() for buffer in buffers], [], 0.0
        for part in zip(inputs.chunk(REPLICAS), labels.chunk(REPLICAS), strict=True):
            for buffer, old in zip(buffers, before, strict=True):
                buffer.copy_(old)
            loss = loss_of(module, *part) / REPLICAS
            loss.backward()
            total += loss.item()
            after.append([buffer.clone() for buffer in buffers])
        for buffer, *each in zip(buffers, *after, strict=True):
            buffer.copy_(sum(each) / REPLICAS)
        optimizer.step()
        losses.append(total)
    return losses


def train(jobs: Jobs, out: str, flags: str = f"-n 1 --num-replicas {REPLICAS}", sets: str = "") -> str:
    """Return the hash of the weights."""
    model = "--set model.type=onnx --set model.file=net.onnx --set data.train=data.npz --set data.test=data.npz"
    jobs.run(f"polaunch {flags} train {model} {SGD} --set global_batch={BATCH} --set steps={STEPS} {sets} --out {out}")
    return summary(jobs, out)["weights_sha256"]


def summary(jobs: Jobs, out: str) -> dict:
    return json.loads((jobs.folder / out / "summary.json").read_text())


def losses(jobs: Jobs, out: str) -> list[float]:
    return [json.loads(line)["loss"] for line in (jobs.folder / out / "metrics.jsonl").read_text().splitlines()]


def test_a_model_trains_as_in_pytorch_and_alike_on_any_layout(jobs: Jobs, model: zoo.Model) -> None:
    module, (x, y) = zoo.stirred(model.build()), save_data(model, jobs.folder)
    polaunch.export(module, x[:1], jobs.folder / "net.onnx")
    rate = f"--set optimizer.lr={model.rate}"
    assert train(jobs, "one", sets=rate) == train(jobs, "three", f"-n {REPLICAS}", rate)

    ours, start = copy.deepcopy(module), parameters_to_vector(module.parameters())
    assert losses(jobs, "one") == pytest.approx(train_in_pytorch(module, x, y, model.rate), abs=2e-3)
    ours.load_state_dict(load_file(jobs.folder / "one/model.safetensors"))
    torch.testing.assert_close(ours.state_dict(), module.state_dict(), atol=2e-3, rtol=0)
    # That tolerance alone would pass weights that had hardly moved.
    end = parameters_to_vector(module.parameters())
    assert (parameters_to_vector(ours.parameters()) - end).norm() < 0.05 * (end - start).norm()
    assert summary(jobs, "one")["test_loss"] == pytest.approx(loss_of(ours.eval(), x, y).item(), rel=1e-4)

    jobs.run("polaunch compile --config one/config.yaml --out net.popexe")
    kinds = set(re.findall(r'"Kind":"(\w+)"', (jobs.folder / "net.popexe").read_text()))
    assert kinds >= set(model.fused.split()) and not (model.fused and kinds & {"softmax", "sqrt", "erf", "sigmoid"})


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("densenet", {"dynamo": True, "optimize": False}),
        ("densenet", {"dynamo": False, "do_constant_folding": False, "opset_version": 11}),
        ("llama", {"dynamo": True, "optimize": True}),
        ("llama", {"dynamo": True, "optimize": False, "opset_version": 23}),
    ],
)
def test_a_plain_export_for_a_batch_of_two_trains_on_five(jobs: Jobs, family: str, settings: dict) -> None:
    model = zoo.FAMILIES[family]
    module, (x, y) = model.build(), save_data(model, jobs.folder)
    if family == "llama":
        module.config.use_cache = False
    torch.onnx.export(module.eval(), (x[:2],), jobs.folder / "net.onnx", verbose=False, **settings)
    train(jobs, "run")
    state = load_file(jobs.folder / "run/model.safetensors")
    assert losses(jobs, "run") == pytest.approx(train_in_pytorch(module.train(), x, y), abs=2e-3)
    expected = {name: value for name, value in module.state_dict().items() if name in state or "tracked" not in name}
    torch.testing.assert_close(state, expected, atol=2e-3, rtol=0)


def test_a_file_with_folded_batch_norms_trains_as_the_model_that_it_is(jobs: Jobs) -> None:
    model = zoo.FAMILIES["densenet"]
    module, (x, _) = model.build().eval(), save_data(model, jobs.folder)
    torch.onnx.export(module, (x[:1],), jobs.folder / "net.onnx", dynamo=True, verbose=False)
    sets = "--set model.type=onnx --set model.file=net.onnx --set data.train=data.npz --set steps=60"
    assert "has folded or dropped" in jobs.run(f"polaunch train {sets} --set optimizer.lr=0.01 --out run")
    assert losses(jobs, "run")[-1] < losses(jobs, "run")[0] / 2


def test_the_options_of_the_device_and_the_trainer_apply(jobs: Jobs) -> None:
    layers = [
        nn.Conv2d(3, 6, 3),
        nn.BatchNorm2d(6),
        nn.ReLU(),
        nn.Dropout2d(0.2),
        nn.Conv2d(6, 6, 3),
        nn.BatchNorm2d(6),
    ]
    block = nn.TransformerEncoderLayer(16, 2, 8, dropout=0.2, batch_first=True)
    module = nn.Sequential(*layers, nn.Flatten(2), block, nn.Flatten(), nn.Linear(96, zoo.CLASSES)).eval()
    x, y = save_data(zoo.Model(nn.Identity, (3, 8, 8)), jobs.folder)
    polaunch.export(module, x, jobs.folder / "net.onnx")
    assert not module.training

    def run(out: str, sets: str = "", flags: str = "-n 1 --num-replicas 2") -> str:
        return train(jobs, out, flags, f"--set gradient_accumulation=3 --set global_batch=12 {sets}")

    def weights(out: str) -> dict[str, torch.Tensor]:
        return load_file(jobs.folder / out / "model.safetensors")

    plain = run("plain")
    assert run("seed", "--set random_seed=1") != plain  # only dropout draws numbers
    assert run("pipeline", "--set 'pipeline.stages=[4]' --set recomputation=standard --set patterns=all") == plain
    assert run("hosts", "--set executable_cache_dir=cache --set shard_optimizer=false", f"-n 2 {TWO_HOSTS}") == plain
    assert run("cached", "--set executable_cache_dir=cache --set shard_optimizer=false") == plain
    for precision in "mixed", "float16", "bfloat16":
        assert run(precision, f"--set precision={precision} --set fp_exceptions=true") != plain
        assert losses(jobs, precision) == pytest.approx(losses(jobs, "plain"), abs=0.03)

    run("frozen", "--set model.init=plain/model.safetensors --set 'model.frozen=[0.*, 1.*]'")
    kept = [name for name, value in weights("frozen").items() if value.equal(weights("plain")[name])]
    assert {"0.weight", "1.bias", "1.running_var"} <= set(kept) and not {"4.weight", "5.running_var"} & set(kept)

    run("resumed", "--set steps=2")
    assert "features float32[2,3,8,8]" in jobs.run("polaunch compile --config plain/config.yaml")
    (jobs.folder / "net.onnx").unlink()  # The run has its own copy.
    jobs.run(f"polaunch -n 2 train --resume --out resumed --set steps={STEPS}")
    assert summary(jobs, "resumed")["weights_sha256"] == plain
    jobs.run("polaunch -n 3 infer --from plain --data data.npz --out predicted")
    module.load_state_dict(weights("plain"))
    predicted = np.loadtxt(jobs.folder / "predicted/predictions.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(predicted[:, 1:], module(x).softmax(1).detach(), atol=1e-5)


def test_data_that_fits_is_taken_and_other_data_is_refused(jobs: Jobs) -> None:
    polaunch.export(nn.Sequential(nn.Flatten(), nn.Linear(12, 1)), torch.zeros(1, 3, 2, 2), jobs.folder / "value.onnx")
    polaunch.export(nn.Embedding(9, 9), torch.zeros(1, 4, dtype=torch.long), jobs.folder / "tokens.onnx")
    x, rows = torch.randn(64, 3, 2, 2), torch.randint(9, (64, 5))

    def run(model: str, code: int = 0, sets: str = "", **arrays: torch.Tensor) -> str:
        np.savez(jobs.folder / "data.npz", **arrays)
        files = f"--set model.file={model}.onnx --set data.train=data.npz --set data.test=data.npz"
        return jobs.run(f"polaunch train --set model.type=onnx {files} --set optimizer.lr=0.1 {sets}", code)

    def weights_line(output: str) -> str:
        return re.findall(r"sha256 \w+", output)[0]

    assert re.search(r"test R² +(0.99|1.0)", run("value", x=x, y=x.sum((1, 2, 3))))
    assert re.search(r"test accuracy +100", run("value", x=x.flatten(1), y=x[:, 0, 0, 0] > 0))
    assert "put the channels first" in run("value", 2, x=x.permute(0, 2, 3, 1), y=rows[:, 0])
    assert "the model scores 2 classes" in run("value", 2, "--set data.task=classification", x=x, y=rows[:, 0])
    assert "is no such model" in run("value", 2, "--set data.task=next_token", x=x, y=rows[:, 0])
    assert weights_line(run("tokens", tokens=rows)) == weights_line(run("tokens", x=rows[:, :-1], y=rows[:, 1:]))
    assert "moved on by one token" in run("tokens", 2, x=rows[:, 1:], y=rows[:, 1:])
    assert "below the vocabulary's 9" in run("tokens", 2, tokens=rows + 1)
    assert "was exported for 4 tokens" in run("tokens", 2, "--set model.context=5", tokens=rows)
    (jobs.folder / "book.txt").write_text("a text of bytes")
    assert "the model scores 9 tokens" in run("tokens", 2, "--set data.train=book.txt --set data.test=", tokens=rows)


class Ending(nn.Module):
    def __init__(self, scores: int, last: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.embedding, self.linear, self.last = nn.Embedding(9, 2), nn.Linear(8, scores), last

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.last(self.linear(self.embedding(x).flatten(1)))


@pytest.mark.parametrize(
    ("scores", "last", "loss", "labels"),
    [
        (3, lambda s: s.softmax(1), lambda p, y: F.nll_loss(p.log(), y), torch.arange(3)),
        (1, lambda s: s.sigmoid().squeeze(1), F.binary_cross_entropy, torch.arange(2.0)),
        (1, lambda s: s.sigmoid().squeeze(1), F.mse_loss, torch.linspace(0, 1, BATCH)),
    ],
    ids=["softmax", "sigmoid", "regression"],
)
def test_a_module_may_end_in_probabilities(
    jobs: Jobs, scores: int, last: Callable, loss: Callable, labels: torch.Tensor
) -> None:
    module, x, y = Ending(scores, last), torch.randint(9, (BATCH, 4)), labels.repeat(BATCH)[:BATCH]
    polaunch.export(module, x, jobs.folder / "net.onnx")
    np.savez(jobs.folder / "data.npz", x=x, y=y)
    train(jobs, "run")
    assert losses(jobs, "run")[0] == pytest.approx(loss(module(x), y).item(), rel=1e-5)

    jobs.run("polaunch infer --from run --data data.npz --out predicted")
    module.load_state_dict(load_file(jobs.folder / "run/model.safetensors"))
    predicted = np.loadtxt(jobs.folder / "predicted/predictions.csv", delimiter=",", skiprows=1, ndmin=2)
    np.testing.assert_allclose(predicted[:, -scores:], module(x).detach().view(BATCH, -1), atol=1e-5)

    x[7, 2] = 9
    np.savez(jobs.folder / "data.npz", x=x, y=y)
    for command in "infer --from run --data data.npz", "train --config run/config.yaml":
        assert "9 is no row of the model's embedding" in jobs.run(f"polaunch {command}", 2)
