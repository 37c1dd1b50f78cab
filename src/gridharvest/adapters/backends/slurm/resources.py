"""Slurm's two ways of listing resources: TRES ('cpu=4,gres/gpu:a100=2') and GRES ('gpu:a100:2')."""

import re

# Its groups are the model and the count. Old releases write the number of the plugin in place of "gpu".
_GPU_GRES = r"\b(?:gpu|7696487)(?::([^,:(]+))??(?::no_consume)?(?::(\d+))?(?:[,(]|$)"
_TYPED_GPU_TRES = r"gres/gpu:([^=]*)=(\d+)"


def tres_value(tres: str, resource: str) -> str:
    """Return SQL for one resource's amount as text, which is NULL or empty if the list lacks it."""
    amount = f"split_part(split_part(',' || {tres}, ',{resource}=', 2), ',', 1)"
    return f"CASE WHEN contains({tres}, '{resource}=') THEN {amount} END"


def tres_number(tres: str, resource: str) -> str:
    """Return SQL for one resource's amount as a number, or NULL."""
    return f"try_cast({tres_value(tres, resource)} AS DOUBLE)"


def tres_gpus(tres: str) -> str:
    """Return SQL for the count of GPUs in a TRES list, or NULL if it names none."""
    typed = f"list_sum(try_cast(regexp_extract_all({tres}, '{_TYPED_GPU_TRES}', 2) AS DOUBLE[]))"
    return f"CASE WHEN contains({tres}, 'gres/gpu') THEN coalesce({tres_number(tres, 'gres/gpu')}, {typed}) END"


def tres_gpu_model(tres: str) -> str:
    """Return SQL for the GPU models in a TRES list, joined by commas."""
    models = f"regexp_extract_all({tres}, '{_TYPED_GPU_TRES}', 1)"
    return f"CASE WHEN contains({tres}, 'gres/gpu:') THEN {joined_models(models)} END"


def tres_licences(tres: str) -> str:
    """Return SQL for the licences in a TRES list as sbatch takes them: 'ansys:2,matlab:1'."""
    each = f"regexp_extract_all({tres}, 'license/([^,]+)', 1)"
    return f"CASE WHEN contains({tres}, 'license/') THEN replace(array_to_string({each}, ','), '=', ':') END"


def gres_gpus(gres: str) -> str:
    """Return SQL for the count of GPUs in a GRES list, or NULL if it names none."""
    counts = f"regexp_extract_all({gres}, '{_GPU_GRES}', 2)"
    return f"list_sum([coalesce(try_cast(count AS DOUBLE), 1) FOR count IN {counts}])"


def gres_gpu_model(gres: str) -> str:
    """Return SQL for the GPU models in a GRES list, joined by commas."""
    return joined_models(f"[nullif(model, '') FOR model IN regexp_extract_all({gres}, '{_GPU_GRES}', 1)]")


def joined_models(models: str) -> str:
    """Return SQL for a list of GPU models as one text: 'k80,p100'."""
    return f"nullif(array_to_string(list_sort(list_distinct({models})), ','), '')"


def node_gpus(gres: str | None) -> tuple[int | None, str | None]:
    """Return the count and the models of the GPUs in a node's GRES list. None is unknown."""
    if gres is None:
        return None, None
    found = re.findall(_GPU_GRES, gres)
    gpus = sum(int(count or 1) for _, count in found)
    models = sorted({model for model, _ in found if model})
    return gpus, ",".join(models) or None
