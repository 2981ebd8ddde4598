"""Execution of a batch on a Dask cluster."""

from collections.abc import Callable, Generator, Sequence

from distributed import Client, as_completed

from lesioncad import __version__
from lesioncad.errors import InputError


def run_on_cluster[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], scheduler_address: str
) -> Generator[tuple[Item, Result | None], None, None]:
    """Yield each item with its result, in order of completion. The result is None if Dask's retries all failed."""
    try:
        client = Client(scheduler_address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler_address}. Start one, or check the address."
        ) from error
    with client:
        if set(client.run(_get_version, on_error="return").values()) - {__version__}:
            raise InputError(f"Not every Dask worker has LesionCAD {__version__}. Install it on all of them.")
        futures = client.map(function, items, pure=False)
        items_by_future = dict(zip(futures, items, strict=True))
        for future in as_completed(futures, loop=client.loop):
            if future.status == "cancelled":
                raise InputError(
                    f"The Dask scheduler at {scheduler_address} has disconnected. Start it, and run this command again."
                )
            yield items_by_future[future], future.result() if future.status == "finished" else None


def _get_version() -> str:
    return __version__
