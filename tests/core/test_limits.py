"""Limits that a scheduler or a container sets, and LAPACK's threads."""

import math
import os
import sys

import pytest

from lsq import _core
from support import run_python

GB = 2**30
V2_MOUNT = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"


def v1_mounts(top):
    return (
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"35 30 0:31 {top} /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
        f"36 30 0:32 {top} /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
        f"37 30 0:33 {top} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
        "38 30 0:34 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    )


def v1_files(group, limit, used, quota):
    return {
        f"memory/{group}/memory.limit_in_bytes": limit,
        f"memory/{group}/memory.stat": f"cache {GB}\nrss 0\ntotal_rss {used}",
        f"cpu,cpuacct/{group}/cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{group}/cpu.cfs_period_us": 100_000,
    }


def v2_files(group, limit, used, quota):
    return {
        f"{group}/memory.max": limit,
        f"{group}/memory.stat": f"anon {used}\nfile {GB}\nanon_thp 0",
        f"{group}/cpu.max": f"{quota} 100000",
    }


SYSTEMS = {
    "SLURM on v2": (
        V2_MOUNT,
        "0::/slurm/job_7/step_0/task_0",
        v2_files("slurm/job_7", 8 * GB, 5 * GB, 250_000)
        | v2_files("slurm/job_7/step_0", 6 * GB, GB, 400_000)
        | v2_files("slurm/job_7/step_0/task_0", "max", GB, "max")
        | v2_files("slurm/job_8", GB, 0, 100_000),
        (3 * GB, 2.5),
    ),
    "SLURM on v1": (
        v1_mounts("/"),
        "5:cpuset:/other\n4:memory:/slurm/job_7/step_0\n3:cpu,cpuacct:/slurm/job_7/step_0\n0::/",
        v1_files("slurm/job_7", 8 * GB, 5 * GB, 250_000)
        | v1_files("slurm/job_7/step_0", 9223372036854771712, GB, -1)
        | v1_files("other", GB, 0, 100_000),
        (3 * GB, 2.5),
    ),
    "a container on v2": (V2_MOUNT, "0::/", v2_files(".", 4 * GB, GB, 50_000), (3 * GB, 0.5)),
    "a group in a container on v1": (
        v1_mounts(r"/a\134x2db"),
        "4:memory:/a\\x2db/inner\n3:cpu,cpuacct:/a\\x2db/inner",
        v1_files(".", 8 * GB, GB, 300_000) | v1_files("inner", 2 * GB, GB, -1),
        (GB, 3),
    ),
    "over its limit": (V2_MOUNT, "0::/a", v2_files("a", GB, 2 * GB, "max"), (0, math.inf)),
    "no limit": (V2_MOUNT, "0::/a", v2_files("a", "max", GB, "max"), (64 * GB, math.inf)),
    "no control groups": ("", "", {}, (64 * GB, math.inf)),
}


@pytest.mark.parametrize(("mounts", "groups", "files", "expected"), SYSTEMS.values(), ids=SYSTEMS)
def test_the_tightest_control_group_binds(tmp_path, mounts, groups, files, expected):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    tree["proc/meminfo"] = f"MemTotal: {2**27} kB\nMemAvailable: {2**26} kB"
    tree["proc/self/mountinfo"] = mounts
    tree["proc/self/cgroup"] = groups
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert (_core.available_memory(str(tmp_path)), _core.cpu_quota(str(tmp_path))) == expected


needs_two_cores = pytest.mark.skipif(
    sys.platform != "linux" or min(len(os.sched_getaffinity(0)), _core.cpu_quota()) < 2,
    reason="LAPACK has one thread anyway",
)


@needs_two_cores
def test_threads_governs_a_lapack_that_loads_inside_the_block():
    output = run_python(
        """
        import lsq, threadpoolctl
        def show():
            import scipy.linalg
            print(*{found["num_threads"] for found in threadpoolctl.threadpool_info()})
        with lsq.threads(1):
            show()
            with lsq.threads(2):
                show()
            show()
        show()
        """,
        OPENBLAS_NUM_THREADS="2",
    )
    assert output.split() == ["1", "2", "1", "2"]


@needs_two_cores
def test_blocks_that_overlap_in_two_threads_restore_lapack():
    output = run_python(
        """
        from concurrent.futures import ThreadPoolExecutor
        import lsq, threadpoolctl
        def show():
            print(*{found["num_threads"] for found in threadpoolctl.threadpool_info()})
        first, second = lsq.threads(1), lsq.threads(1)
        with ThreadPoolExecutor(1) as other:
            other.submit(first.__enter__).result()
            show()
            with second:
                other.submit(first.__exit__, None, None, None).result()
        show()
        """,
        OPENBLAS_NUM_THREADS="2",
    )
    assert output.split() == ["1", "2"]


@needs_two_cores
def test_a_cpu_quota_sets_the_default_of_lsq_and_of_lapack():
    output = run_python("""
        import os
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.pop(name, None)
        import lsq, threadpoolctl
        lsq._core.cpu_quota = lambda: 0.5
        lsq.runtime.settings._set_default_threads()
        import scipy.linalg
        counts = {found["num_threads"] for found in threadpoolctl.threadpool_info()}
        print(lsq._core.thread_count(), *counts)
    """)
    assert output.split() == ["1", "1"]
