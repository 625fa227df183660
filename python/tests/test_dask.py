import os
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np
import pytest
from support import assert_matches, random_array

import olaconv


@pytest.fixture(scope="module")
def client() -> Iterator[Any]:
    distributed = pytest.importorskip("distributed")
    with (
        mock.patch.dict(os.environ),  # the cluster sets OMP_NUM_THREADS in this process too
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


@pytest.mark.parametrize("shipped", ["function", "plan"])
def test_map_overlap_on_a_cluster_matches_one_process(client: Any, shipped: str) -> None:
    arrays, random = pytest.importorskip("dask.array"), np.random.default_rng(0)
    volume, psf = random_array(random, (40, 96, 96), "f"), random_array(random, (5, 9, 9), "f")
    chunked = arrays.from_array(volume, chunks=(20, 48, 32))
    settings = {"depth": (2, 4, 4), "boundary": "reflect", "meta": volume[:0, :0, :0]}
    if shipped == "function":
        blurred = chunked.map_overlap(olaconv.ndimage.convolve, weights=psf, **settings)
    else:
        plan = olaconv.Plan(np.empty((24, 56, 40), "f"), psf, operation="convolve", mode="same")
        blurred = chunked.map_overlap(plan, **settings)
    assert_matches(client.compute(blurred).result(), olaconv.ndimage.convolve(volume, psf))
