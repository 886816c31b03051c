"""The quick subset of scripts/fault_drill.py."""

import pytest

import simest
from scripts.fault_drill import Drill
from scripts.testbed import free_ports, ray_cluster
from simest.runner.cluster import check_shared, connect
from simest.store.folder import Folder


@pytest.fixture(scope="module")
def drill(s3, tmp_path_factory):
    with ray_cluster(nodes=2) as cluster:
        yield Drill(cluster, tmp_path_factory.mktemp("drill"), fits=3000)


def test_a_removed_node_costs_no_row_on_disk(drill, tmp_path):
    drill.node_removed(tmp_path)
    drill.check(tmp_path)


def test_a_run_to_s3_resumes_after_ctrl_c(drill):
    drill.interrupted("s3://results/interrupted")
    drill.check("s3://results/interrupted")


def test_an_output_that_the_nodes_do_not_see_is_refused(drill, tmp_path):
    with connect(drill.cluster.address), pytest.raises(simest.StoreError, match="not shared with the workers"):
        check_shared(Folder(tmp_path), token="of-a-claim-on-the-drivers-own-disk")


def test_an_output_inside_a_jobs_temporary_folder_is_refused(tmp_path):
    with pytest.raises(simest.StoreError, match="temporary copy"):
        check_shared(Folder(tmp_path / "runtime_resources" / "working_dir_files" / "_ray_pkg_0" / "results"), "token")


def test_a_wrong_address_is_refused(make_study, fill, tmp_path):
    with pytest.raises(simest.StudyError, match="HOST:PORT"):
        fill(make_study(), tmp_path, workers=None, address=f"127.0.0.1:{free_ports(1)[0]}")
