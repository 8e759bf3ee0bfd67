"""What the model of Lightning claims, on ranks."""

import pytest
import torch
from torch.utils.data import DataLoader

from ranks.harness import assert_fails, run_function
from ranks.models import mine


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

    reader, loader = L.Callback(), DataLoader(torch.ones(4, 4))
    setattr(reader, hook, read)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = L.Trainer(accelerator="cpu", devices=2, max_epochs=2, callbacks=reader, **quiet)
    trainer.fit(Net(), loader, loader)


@pytest.mark.parametrize("hook", ["on_train_epoch_end", "on_validation_epoch_end"])
def test_reading_metrics_on_one_rank_fails_only_before_another_collective(hook):
    alone = run_function(read_on_one_rank, hook, False)
    assert alone.finished and "validation" in alone.stdout[0], str(alone)
    assert_fails(read_on_one_rank, hook, True)


def fit_to_a_count_of_steps(folder, ends_an_epoch_with):
    import lightning as L
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Uneven(torch.utils.data.IterableDataset):
        def __iter__(self):
            return iter(torch.ones(mine(3, 5), 4))

    class Net(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = torch.nn.Linear(4, 1)

        def training_step(self, batch):
            loss = self.net(batch).mean()
            self.log("train", loss, on_epoch=ends_an_epoch_with == "metrics", sync_dist=True)
            return loss

        def validation_step(self, batch):
            self.log("validation", self.net(batch).mean(), sync_dist=True)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    steps = None if ends_an_epoch_with == "checkpoint" else 4
    L.Trainer(
        accelerator="cpu",
        devices=2,
        max_steps=12,
        val_check_interval=None if ends_an_epoch_with == "validation" else 4,
        check_val_every_n_epoch=1 if ends_an_epoch_with == "validation" else None,
        callbacks=ModelCheckpoint(folder, every_n_train_steps=steps, save_on_train_epoch_end=True),
        logger=False,
        enable_progress_bar=False,
    ).fit(Net(), DataLoader(Uneven()), DataLoader(torch.ones(4, 4)))


def test_uneven_epochs_are_harmless_while_only_steps_count(tmp_path):
    result = run_function(fit_to_a_count_of_steps, str(tmp_path), "nothing")
    assert result.finished, str(result)


@pytest.mark.parametrize("what", ["checkpoint", "metrics", "validation"])
def test_uneven_epochs_fail_if_their_end_communicates(tmp_path, what):
    assert_fails(fit_to_a_count_of_steps, str(tmp_path), what)
