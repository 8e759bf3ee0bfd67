"""What the model of Lightning's logged metrics claims, on ranks."""

import pytest
import torch

from ranks.harness import assert_fails, run_function


def read_on_one_rank(hook, gathers):
    import lightning as L

    class Net(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Linear(4, 1)

        def training_step(self, batch):
            loss = self.net(batch).mean()
            self.log("train", loss, on_step=False, on_epoch=True, sync_dist=True)
            return loss

        def validation_step(self, batch):
            self.log("validation", self.net(batch).mean(), sync_dist=True)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    def read(trainer, module):
        if trainer.is_global_zero:
            print(sorted(trainer.callback_metrics))
        if gathers:
            module.all_gather(torch.ones(3))

    reader, loader = L.Callback(), torch.utils.data.DataLoader(torch.ones(4, 4))
    setattr(reader, hook, read)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = L.Trainer(accelerator="cpu", devices=2, max_epochs=2, callbacks=reader, **quiet)
    trainer.fit(Net(), loader, loader)


@pytest.mark.parametrize("hook", ["on_train_epoch_end", "on_validation_epoch_end"])
def test_reading_metrics_on_one_rank_fails_only_before_another_collective(hook):
    alone = run_function(read_on_one_rank, hook, False)
    assert alone.finished and "validation" in alone.stdout[0], str(alone)
    assert_fails(read_on_one_rank, hook, True)
