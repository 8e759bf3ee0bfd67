import deepspeed
import torch

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False

CONFIG = {
    "train_micro_batch_size_per_gpu": 1,
    "gradient_clipping": 0.0,
    "zero_allow_untested_optimizer": True,
    # By default a model this small would stay gathered.
    "zero_optimization": {
        "stage": 3,
        "stage3_param_persistence_threshold": 0,
        "stage3_max_reuse_distance": 0,
        "stage3_max_live_parameters": 0,
        "stage3_prefetch_bucket_size": 0,
        "reduce_bucket_size": 1000,
    },
}


def shard(model, layers):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    engine, _, _, _ = deepspeed.initialize(model=model, optimizer=optimizer, config=CONFIG)
    return engine


def shard_for_generate(model):
    engine, _, _, _ = deepspeed.initialize(model=model, config=CONFIG)
    return engine.module


def step(engine, loss):
    engine.backward(loss)
    engine.step()
