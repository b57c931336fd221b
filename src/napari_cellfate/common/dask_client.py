"""A Dask cluster, as an executor for a `Runner`."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from napari_cellfate.common.errors import CellfateError

TIMEOUT_SECONDS = 10


@contextmanager
def cluster(address: str) -> Iterator[Executor]:
    """Connect to a Dask scheduler for the duration of a `with` block.

    A job whose worker dies is run again on another worker.

    Parameters
    ----------
    address : str
        The scheduler's address, such as "tcp://127.0.0.1:8786".

    Yields
    ------
    concurrent.futures.Executor
        The `executor` for a `Runner`.

    Raises
    ------
    CellfateError
        If `distributed` is not installed, or no scheduler answers within 10 seconds.
    """
    try:
        from distributed import Client
    except ImportError:
        raise CellfateError("A cluster needs Dask's scheduler: pip install distributed") from None
    try:
        client = Client(address, timeout=TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CellfateError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or check the address."
        ) from None
    with client, client.get_executor(pure=False) as executor:
        yield executor
