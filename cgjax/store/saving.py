"""Writes an Orbax checkpoint from one host alone, though it may be joined to others.

Orbax's v1 API makes every joined host take part in each save, so this uses the earlier one. The format is the same.
"""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore as ts

from cganalysis.store import layout

# Orbax numbers its saves with one counter for the whole process.
_ONE_SAVE = threading.Lock()


class _OwnArrays(ocp.type_handlers.NumpyHandler):
    """Orbax takes a NumPy array to be the same on all hosts, and silently writes it from the first alone."""

    def __init__(self, compress: bool) -> None:
        super().__init__()
        self._codecs = [{"name": "bytes"}, {"name": "zstd"}] if compress else [{"name": "bytes"}]

    async def serialize(self, values: Sequence[np.ndarray], infos: Sequence[Any], args: Any = None) -> list[Any]:
        # Orbax looks for each host's part here, and merges the parts when it finalizes.
        base = {"driver": "file", "path": f"{infos[0].parent_dir}/ocdbt.process_0/"}
        context, transaction = ts.Context(), ts.Transaction(atomic=True)
        for value, info in zip(values, infos, strict=True):
            place = {"driver": "ocdbt", "base": base, "path": info.name}
            spec: dict[str, Any] = {"driver": "zarr3", "kvstore": place, "metadata": {"codecs": self._codecs}}
            spec["store_data_equal_to_fill_value"] = True  # Orbax takes an array with no data for a damaged one.
            shape: dict[str, Any] = {"shape": value.shape, "dtype": value.dtype}
            array = await ts.open(spec, create=True, context=context, transaction=transaction, **shape)
            await array.write(value, can_reference_source_data_indefinitely=True)
        await transaction.commit_async()
        return []


def save_checkpoint(
    folder: Path, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray], *, compress: bool = True
) -> None:
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=host, active_processes={host}, barrier_sync_key_prefix=f"host{host}"
    )
    # No JAX array is saved, but Orbax warns if they have no handler.
    handlers = (np.ndarray, _OwnArrays(compress)), (jax.Array, ocp.type_handlers.get_type_handler(jax.Array))
    types = ocp.type_handlers.create_type_handler_registry(*handlers)
    tree = ocp.PyTreeCheckpointHandler(use_zarr3=True, multiprocessing_options=alone, type_handler_registry=types)
    registry = ocp.handlers.DefaultCheckpointHandlerRegistry()
    registry.add(layout.ARRAYS, ocp.args.PyTreeSave, tree)
    # By default Orbax makes its folders in the background, and would delete what `_OwnArrays` had written by then.
    in_order = ocp.options.AsyncOptions(create_directories_asynchronously=False)
    options = ocp.CompositeOptions(multiprocessing_options=alone, async_options=in_order)
    handler = ocp.CompositeCheckpointHandler(handler_registry=registry, composite_options=options)
    # Orbax refuses empty arrays; a reader takes a missing one as empty.
    items = {layout.ARRAYS: ocp.args.PyTreeSave({name: array for name, array in arrays.items() if array.size})}
    stamped = {"format_version": layout.FORMAT_VERSION, **record}
    with _ONE_SAVE, layout.plainly_named(folder.parent) as parent:
        checkpointer = ocp.Checkpointer(handler, multiprocessing_options=alone)
        checkpointer.save(parent / folder.name, ocp.args.Composite(**items), custom_metadata=stamped)
