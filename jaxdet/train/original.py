"""What must hold before a compression writes anything."""

from jaxdet.compress.pruning import whole_graph
from jaxdet.compress.surgery import residual_blocks
from jaxdet.data.records import Dataset
from jaxdet.errors import JaxdetError, require
from jaxdet.infer import saved
from jaxdet.infer.model import Model
from jaxdet.train import folder
from jaxdet.train.config import TrainConfig
from jaxdet.train.plan import require_fit
from jaxdet.train.teaching import as_student

_BASE = "stages/base/model"


def require_free_folder(config: TrainConfig) -> None:
    """A model that is there must have come from stages that are there too."""
    out = config.out
    if (out / "checkpoints").exists() or ((out / "model").exists() and not (out / _BASE).exists()):
        steps = folder.read_record(out)["config"].get("steps")
        resume = f", or resume it with --compress.no-enabled{f' --steps {steps}' if steps else ''}"
        advice = "" if config.only_compresses else resume
        raise JaxdetError(f"{out}: holds a run without stages of compression; choose another --out{advice}")


def original_of(config: TrainConfig, dataset: Dataset, teacher: Model | None) -> Model | None:
    """The model to compress, if the run trains no base. The run's own copy stands in for one that is gone."""
    if not (config.only_compresses and config.init):
        return None
    copy = saved.load(config.out / _BASE) if (config.out / _BASE).exists() else None
    model = copy if copy and not config.init.exists() else saved.load(config.init)
    require(
        copy is None or saved.weights_of(copy) == saved.weights_of(model),
        f"{config.out}: holds the compression of what {config.init} was before it changed; choose another --out",
    )
    require_fit(model.detector, dataset)
    require(
        config.compress.keep.blocks in (None, 1) or residual_blocks(whole_graph(model.detector)),
        f"{config.init}: has no residual blocks to remove",
    )
    if teacher:
        as_student(model.detector, teacher, trained=True)
        require(teacher.class_names == model.class_names, "the teacher's classes are not the model's, in its order")
    return model
