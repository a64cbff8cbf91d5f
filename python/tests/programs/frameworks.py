"""Trains with Accelerate and with Lightning, both of which ask for Gloo, and prints the weights."""

import accelerate
import lightning
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.data = torch.nn.Linear(4, 1), torch.randn(32, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.layer(x).square().mean()

    def training_step(self, x: torch.Tensor) -> torch.Tensor:
        self.log("loss", loss := self(x), sync_dist=True)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


def show(framework: str, model: Model) -> None:
    if dist.get_rank() == 0:
        print("result", framework, dist.get_backend(), dist.group.WORLD.name(), model.layer.weight.tolist())


accelerator, model = accelerate.Accelerator(cpu=True), Model()
wrapped, optimizer, loader = accelerator.prepare(model, model.configure_optimizers(), DataLoader(model.data, 4))
for x in loader:
    optimizer.zero_grad()
    accelerator.backward(wrapped(x))
    optimizer.step()
    assert len(accelerator.gather_for_metrics(x)) == 8
show("accelerate", model)

model = Model()
trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, enable_progress_bar=False)
trainer.fit(model, DataLoader(model.data, 4))
show("lightning", model)
