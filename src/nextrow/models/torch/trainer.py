"""The training step for Torch."""

from typing import Any

import numpy as np
import torch
from torch.nn.modules.module import register_module_parameter_registration_hook

from nextrow.engine.program import Program
from nextrow.models.export.from_torch import torch_program
from nextrow.models.hardware import cpu_has_bfloat16
from nextrow.models.learner import Examples, Training
from nextrow.models.losses import require_one_loss_a_row
from nextrow.models.nets import NetLearner, Trainer

_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


def _built(learner: NetLearner, training: Training) -> torch.nn.Module:
    budget = learner.memory_budget(training)

    # A layer registers its weights before it fills them in, so they take no memory yet.
    def count(layer: torch.nn.Module, name: str, weights: torch.Tensor) -> None:
        is_dense = isinstance(layer, torch.nn.Linear) and name == "weight"
        if not torch.nn.parameter.is_lazy(weights):
            budget.add(weights.shape, len(weights) if is_dense else 0)

    with register_module_parameter_registration_hook(count):
        try:
            return learner.build(training)
        except RuntimeError as error:
            # Torch has no class for this error on a CPU.
            if "allocate memory" in str(error):
                raise MemoryError(str(error).rpartition("Allocator: ")[2]) from None
            raise


class TorchTrainer(Trainer):
    def __init__(self, learner: NetLearner, training: Training, bfloat16: bool) -> None:
        torch.set_num_threads(training.n_threads)
        torch.manual_seed(training.seed)
        self._learner, self._n_features = learner, training.n_features
        self._task = training.task_with_loss
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        capable = (
            cpu_has_bfloat16() if self._device == "cpu" else torch.cuda.is_bf16_supported(False)
        )
        self._bfloat16 = bfloat16 and capable
        self.net = _built(learner, training).to(self._device).train()
        self._optimiser = torch.optim.AdamW(
            self.net.parameters(), weight_decay=learner.weight_decay, fused=True
        )

    def step(self, batch: Examples, learning_rate: float, gains: np.ndarray | None = None) -> float:
        learner, net = self._learner, self._in_mode(training=True)
        features, targets, weights = map(self._tensor, batch[:3])
        with torch.autocast(self._device, torch.bfloat16, enabled=self._bfloat16):
            row_losses = learner.loss(net, features, targets, self._task)
            require_one_loss_a_row(tuple(row_losses.shape), len(weights))
            loss = (row_losses * weights).mean()
            # Daily profits are those of the net as it will be served, without dropout.
            logits = None if gains is None else self._in_mode(training=False)(features)
        if learner.fine_tuning and logits is not None:
            loss = learner.fine_tuning.loss(torch, logits.float(), self._tensor(gains), loss)
        (group,) = self._optimiser.param_groups
        for weights in group["params"]:
            weights.grad = None
        loss.backward()
        if learner.clip_norm:
            torch.nn.utils.clip_grad_norm_(group["params"], learner.clip_norm, foreach=True)
        group["lr"] = learning_rate
        self._optimiser.step()
        return loss.item()

    def outputs(self, features: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self._in_mode(training=False)(self._tensor(features.copy())).cpu().numpy()

    def snapshot(self) -> list[np.ndarray]:
        return [tensor.cpu().numpy().copy() for tensor in self.net.state_dict().values()]

    def restore(self, snapshot: list[np.ndarray]) -> None:
        for tensor, values in zip(self.net.state_dict().values(), snapshot, strict=True):
            tensor.copy_(torch.as_tensor(values))

    def progress(self) -> list[np.ndarray]:
        moments = self._optimiser.state_dict()["state"]
        tensors = [state[name] for state in moments.values() for name in _ADAM_STATE]
        tensors += [torch.tensor([*moments]), torch.get_rng_state()]
        return self.snapshot() + [tensor.cpu().numpy() for tensor in tensors]

    def resume(self, progress: list[np.ndarray]) -> None:
        n_weights = len(self.net.state_dict())
        self.restore(progress[:n_weights])
        *tensors, places, random_state = map(torch.from_numpy, progress[n_weights:])
        torch.set_rng_state(random_state)
        moments = {i: {name: tensors.pop(0) for name in _ADAM_STATE} for i in places.tolist()}
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": moments})

    def export(self) -> Program:
        return torch_program(self.net, self._n_features)

    def _in_mode(self, *, training: bool) -> torch.nn.Module:
        # Setting it walks through every layer, which shows in a small net's step.
        return self.net if self.net.training == training else self.net.train(training)

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.from_numpy(values).to(self._device)
