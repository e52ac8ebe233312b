"""`shunt doctor`, on made-up copies of /sys and /proc."""

import json
import shutil

import pytest

from harness.cli import shunt

NIC = "0000:3b:00.0"


class Machine:
    """Two nodes of four cores, with CPU n + 8 the sibling of CPU n. All is well for CPUs 4-6."""

    def __init__(self, root):
        self.root = root
        self.write("proc/cpuinfo", "processor\t: 0\nvendor_id\t: GenuineIntel")
        self.write("proc/cmdline", "root=/dev/sda1 intel_iommu=on")
        self.write("proc/meminfo", "MemTotal: 1 kB\nHugepagesize:       2048 kB")
        self.write("proc/mounts", "proc /proc proc rw 0 0\n"
                                  "hugetlbfs /dev/hugepages hugetlbfs rw,relatime,pagesize=2M 0 0")
        self.system("cpu/online", "0-15")
        self.system("cpu/isolated", "5-6,13-14")
        for cpu in range(16):
            self.system(f"cpu/cpu{cpu}/topology/thread_siblings_list", f"{cpu % 8},{cpu % 8 + 8}")
        self.system("node/online", "0-1")
        self.system("node/node0/cpulist", "0-3,8-11")
        self.system("node/node1/cpulist", "4-7,12-15")
        self.pages(1, 1024)
        self.device(NIC)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text + "\n")

    def system(self, path, text):
        self.write(f"sys/devices/system/{path}", text)

    def pages(self, node, reserved, free=None, kilobytes=2048):
        pool = f"node/node{node}/hugepages/hugepages-{kilobytes}kB"
        self.system(f"{pool}/nr_hugepages", str(reserved))
        self.system(f"{pool}/free_hugepages", str(reserved if free is None else free))

    def device(self, pci, driver="vfio-pci", group=17, node=1, kind="0x020000", interface=None):
        path = f"sys/bus/pci/devices/{pci}"
        shutil.rmtree(self.root / path, ignore_errors=True)
        self.write(f"{path}/class", kind)
        self.write(f"{path}/numa_node", str(node))
        if driver:
            (self.root / path / "driver").symlink_to(f"../../../bus/pci/drivers/{driver}")
        if group:
            (self.root / path / "iommu_group").symlink_to(f"../../../kernel/iommu_groups/{group}")
            self.write(f"sys/kernel/iommu_groups/{group}/devices/{pci}", "")
        if interface:
            self.write(f"{path}/net/{interface}/operstate", "up")

    def findings(self, *options, status, cpus="4-6"):
        report = json.loads(shunt("doctor", "--sysroot", self.root, "--cpus", cpus, "--json",
                                  *options, status=status).stdout)
        assert report["ready"] == (status == 0)
        return report["findings"]

    def trouble(self, *options, status=1, **keywords):
        """The one finding that is a warning or a failure."""
        finding, = (each for each in self.findings(*options, status=status, **keywords)
                    if each["verdict"] in ("warning", "failed"))
        return finding["check"], finding["finding"], "\n".join(finding["fix"])


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_a_host_that_is_ready(machine):
    assert [(each["check"], each["verdict"], each["fix"]) for each in machine.findings(status=0)] \
        == [(check, "ok", []) for check in ("iommu", "driver", "numa", "isolation", "hugepages")]


def test_the_text_has_the_fix_and_nothing_is_changed(machine):
    def snapshot():
        return {path: path.lstat().st_mtime_ns for path in machine.root.rglob("*")}

    machine.device(NIC, driver="ice", interface="ens1f0")
    before = snapshot()
    lines = shunt("doctor", "--sysroot", machine.root, "--device", "3B:00.0", status=1).stdout
    assert f"failed   driver     {NIC} is bound to ice, not to vfio-pci\n" in lines
    assert "# the host loses ens1f0" in lines
    assert f"dpdk-devbind.py --bind=vfio-pci {NIC}\n" in lines
    assert snapshot() == before


def test_the_devices_of_a_configuration(machine):
    machine.write("shunt.xml", """<shunt version="1">
        <port device="net_af_xdp0" address="192.0.2.10/24"/>
        <port device="0000:5e:00.0" address="198.51.100.10/24"/></shunt>""")
    virtual, missing = machine.findings("--config", machine.root / "shunt.xml", status=1)[:2]
    assert virtual["verdict"] == "skipped"
    assert missing["finding"] == "there is no network device at 0000:5e:00.0"


@pytest.mark.parametrize("device, status, check, finding, fix", [
    (dict(driver=None), 1, "driver", "bound to no driver", "--bind=vfio-pci"),
    (dict(driver="igb_uio"), 0, "driver", "needs root", "--bind=vfio-pci"),
    (dict(kind="0x010802"), 1, "driver", "no network device", "--status-dev net"),
    (dict(group=None), 1, "iommu", "behind no IOMMU", "VT-d"),
])
def test_a_device_that_is_not_ready(machine, device, status, check, finding, fix):
    machine.device(NIC, **device)
    found = machine.trouble("--device", NIC, status=status)
    assert found[0] == check and finding in found[1] and fix in found[2]


def test_without_a_named_device_one_must_be_bound(machine):
    machine.device(NIC, driver="ice")
    machine.device("0000:5e:00.0", kind="0x030000", group=18)
    assert machine.trouble()[1] == "no network device is bound to vfio-pci"


def test_a_bifurcated_driver_stays_and_needs_no_iommu(machine):
    machine.device(NIC, driver="mlx5_core", group=None, node=-1)
    assert not any(each["fix"] for each in machine.findings("--device", NIC, status=0))


def test_only_intel_needs_a_kernel_parameter_for_the_iommu(machine):
    machine.device(NIC, group=None)
    assert "grub" not in machine.trouble()[2]
    machine.write("proc/cmdline", "root=/dev/sda1")
    assert "intel_iommu=on iommu=pt" in machine.trouble()[2]
    machine.write("proc/cpuinfo", "vendor_id\t: AuthenticAMD")
    assert "intel_iommu" not in machine.trouble()[2]


def test_an_iommu_group_that_is_shared_or_a_pretence(machine):
    machine.device("0000:3a:00.0", driver="pcieport", kind="0x060400")
    machine.findings(status=0)
    machine.device("0000:3b:00.1", driver="ice")
    assert machine.trouble()[1] == f"{NIC} shares group 17 with 0000:3b:00.1, which ice holds"
    machine.write("sys/kernel/iommu_groups/17/name", "vfio-noiommu")
    assert "no-IOMMU mode" in machine.trouble(status=0)[1]


def test_workers_on_another_node_than_the_nic(machine):
    machine.device(NIC, node=0)
    assert 'NR_2M_PAGES="1024 0"' in machine.findings(status=1, cpus="0-1")[-1]["fix"][1]
    machine.pages(0, 1024)
    assert machine.trouble(status=0) == (
        "numa", f"{NIC} is on node 0, but workers on CPUs 5-6 are not",
        "# choose the CPUs of shuntd's -l from 0-3,8-11")


def test_workers_need_whole_isolated_cores(machine):
    _, finding, fix = machine.trouble(status=0, cpus="4-7")
    assert finding.startswith("other tasks may run on CPUs 7,15,")
    assert "isolcpus=5-7,13-15 nohz_full=5-7,13-15" in fix
    assert machine.trouble(status=0, cpus="4,5,13")[1] == "workers on CPUs 5,13 share one core"
    machine.findings(status=0, cpus="7,5-6")
    machine.device(NIC, node=-1)
    assert machine.trouble(cpus="4-6,16-18")[1] == "CPUs 16-18 are not online"


def test_hugepages_count_only_on_the_node_and_in_the_mounted_size(machine):
    machine.pages(0, 4096)
    machine.pages(1, 4, kilobytes=1 << 20)
    machine.pages(1, 100)
    check, finding, fix = machine.trouble()
    assert check == "hugepages" and finding.startswith("node 1 has 200 MB")
    assert "dpdk-hugepages.py --pagesize 2M --node 1 --reserve 2048M\n" in fix
    assert 'NR_2M_PAGES="0 1024"' in fix
    machine.findings("--memory", 200, status=0)

    machine.write("proc/mounts", "none /mnt/huge hugetlbfs rw,pagesize=1024M 0 0")
    machine.findings("--huge-dir", "/mnt/huge", status=0)
    assert 'NR_1G_PAGES="0 5"' in machine.trouble("--huge-dir", "/mnt/huge", "--memory", 4097)[2]
    assert machine.trouble("--memory", 200)[2] == \
        "dpdk-hugepages.py --mount --directory /dev/hugepages"


def test_hugepages_that_are_in_use_are_only_a_warning(machine):
    machine.pages(1, 1024, free=512)
    assert "--reserve 3072M" in machine.trouble(status=0)[2]


@pytest.mark.parametrize("option", ["--cpus=3", "--cpus=5-2", "--cpus=0-4096", "--cpus=a,b",
                                    "--memory=2G"])
def test_doctor_refuses_wrong_usage(option):
    assert option.split("=")[0] in shunt("doctor", option, status=2).stderr


def test_a_root_without_sysfs_is_an_error(tmp_path):
    assert "cannot read" in shunt("doctor", "--sysroot", tmp_path, status=1).stderr
