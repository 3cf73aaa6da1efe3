"""When a process joins others. JAX's own call is replaced, so nothing is contacted."""

import os
from unittest import mock

import jax
import pytest

from dqpfp_jax.errors import InputError
from dqpfp_jax.training.joining import cluster_of, join_hosts

SRUN = {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4", "SLURM_STEP_NUM_TASKS": "4"}
TPU = {"TPU_ML_PLATFORM": "JAX"}


def joined(environment, *flags):
    """The arguments of `jax.distributed.initialize`, or None."""
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch.object(jax.config, "update"),
        mock.patch.object(jax.distributed, "initialize", autospec=True) as initialize,
    ):
        join_hosts(*flags)
    return initialize.call_args


@pytest.mark.parametrize(
    "environment",
    [
        {},
        {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "4"},
        SRUN | {"SLURM_STEP_NUM_TASKS": "1"},
        {"TPU_WORKER_HOSTNAMES": "a,b"},
        TPU | {"TPU_WORKER_HOSTNAMES": "localhost"},
        TPU | {"TPU_SKIP_MDS_QUERY": "1"},
        TPU | {"TPU_VISIBLE_CHIPS": "0"},
    ],
)
def test_a_lone_process_joins_nothing(environment):
    assert joined(environment) is None


@pytest.mark.parametrize(
    ("environment", "cluster"), [(SRUN, "slurm"), (TPU | {"TPU_WORKER_HOSTNAMES": "a,b"}, "gketpu"), (TPU, "gcetpu")]
)
def test_a_cluster_is_joined_unless_one_host_is_asked_for(environment, cluster):
    assert joined(environment).kwargs["cluster_detection_method"] == cluster
    assert joined(environment, None, 1, None) is None


@pytest.mark.parametrize(
    ("workers", "slices", "cluster"), [("a:1,b:1", "1", "gketpu"), ("a:1", "1", None), ("a:1", "2", "gketpu")]
)
def test_a_pod_is_found_from_a_file_and_from_slices_of_one_host_each(workers, slices, cluster, tmp_path):
    (tmp_path / "workers").write_text(f"{workers}\n")
    for place in ({"TPU_PROCESS_ADDRESSES_PATH": str(tmp_path / "workers")}, {"TPU_WORKER_HOSTNAMES": workers}):
        assert cluster_of(TPU | place | {"MEGASCALE_NUM_SLICES": slices}) == cluster


def test_given_hosts_are_not_searched_for_and_listen_on_their_address_only():
    call = joined(SRUN, "127.0.0.1:9000", 2, 1)
    assert call.args == ("127.0.0.1:9000", 2, 1)
    assert call.kwargs["cluster_detection_method"] == "deactivate"
    assert call.kwargs["coordinator_bind_address"] == "127.0.0.1:9000"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((None, 2, None), "together"),
        (("127.0.0.1:9000", 2, 2), "rank counts"),
        (("127.0.0.1:9000", 1, 1), "rank counts"),
        (("127.0.0.1", 2, 0), "ADDRESS:PORT"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        joined({}, *flags)
