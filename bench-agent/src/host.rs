//! What Linux says of the host.

use std::{collections::BTreeMap, fs, net::IpAddr, path::Path, time::Duration};

use assay_report::Environment;

/// The environment without its GPUs and driver.
pub fn environment() -> Environment {
    let processors = read(Path::new("/proc/cpuinfo")).unwrap_or_default();
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    Environment {
        kernel_version: read(Path::new("/proc/sys/kernel/osrelease")).map(Into::into),
        cpu_model: model.map(|(_, model)| model.trim().into()),
        ..Environment::default()
    }
}

pub fn name() -> Option<String> {
    read(Path::new("/proc/sys/kernel/hostname"))
}

pub fn chassis_celsius() -> Option<u16> {
    hottest_board_zone(Path::new("/sys/class/thermal"))
}

/// The other zones are processors and network cards, which run far hotter than the air.
fn hottest_board_zone(folder: &Path) -> Option<u16> {
    let zones = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path());
    let on_board = zones.filter(|zone| read(&zone.join("type")).is_some_and(|kind| kind == "acpitz"));
    let millidegrees = on_board.filter_map(|zone| read(&zone.join("temp"))?.parse::<u32>().ok());
    (millidegrees.filter(|reading| *reading > 0).max()? / 1000).try_into().ok()
}

/// The processors of each NUMA node that has any.
pub type NumaNodes = BTreeMap<u16, Vec<usize>>;

pub fn numa_nodes() -> NumaNodes {
    nodes(Path::new("/sys/devices/system/node"))
}

fn nodes(folder: &Path) -> NumaNodes {
    let node = |entry: fs::DirEntry| {
        let number = entry.file_name().to_str()?.strip_prefix("node")?.parse().ok()?;
        Some((number, cpus(&fs::read_to_string(entry.path().join("cpulist")).ok()?)?))
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(node).collect()
}

/// Reads a list such as `0-3,8`; `None` for an empty one.
fn cpus(list: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for part in list.trim().split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        cpus.extend((first.parse::<u16>().ok()?..=last.parse().ok()?).map(usize::from));
    }
    Some(cpus)
}

/// For how long the calling thread has been ready to run and had no processor, whether for others' work or for a CPU limit.
pub fn time_waiting_for_processor() -> Option<Duration> {
    Some(Duration::from_nanos(read(Path::new("/proc/thread-self/schedstat"))?.split(' ').nth(1)?.parse().ok()?))
}

/// The name of the network interface that has this address.
pub fn interface_of(address: IpAddr) -> Option<String> {
    let found = nix::ifaddrs::getifaddrs().ok()?.find(|interface| {
        let own = interface.address.and_then(|own| {
            own.as_sockaddr_in().map(|own| IpAddr::from(own.ip())).or_else(|| Some(own.as_sockaddr_in6()?.ip().into()))
        });
        own.is_some_and(|own| own == address || (own.is_loopback() && address.is_loopback()))
    });
    Some(found?.interface_name)
}

/// Whether some descendant of this process is stopped, or waits in the kernel where no signal reaches it.
pub fn has_stuck_descendant() -> bool {
    let all: Vec<_> = procfs::process::all_processes().into_iter().flatten().flat_map(|it| it?.stat()).collect();
    let mut family = vec![std::process::id().cast_signed()];
    while let Some(parent) = family.pop() {
        for child in all.iter().filter(|process| process.ppid == parent) {
            if matches!(child.state, 'T' | 'D') {
                return true;
            }
            family.push(child.pid);
        }
    }
    false
}

/// What matches a glob pattern within a folder, whose own name is no pattern.
pub fn below(folder: &Path, pattern: &str) -> Vec<std::path::PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy()));
    glob::glob(&pattern).into_iter().flatten().flatten().collect()
}

pub fn read(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_with_no_processor_is_left_out() {
        let folder = tempfile::tempdir().unwrap();
        for (node, list) in [("node0", "0-1,4\n"), ("node1", "2\n"), ("node3", "\n")] {
            fs::create_dir(folder.path().join(node)).unwrap();
            fs::write(folder.path().join(node).join("cpulist"), list).unwrap();
        }
        assert_eq!(nodes(folder.path()), [(0, vec![0, 1, 4]), (1, vec![2])].into());
    }

    #[test]
    fn the_chassis_is_the_hottest_zone_of_the_board() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(hottest_board_zone(folder.path()), None);
        let zones = [("acpitz", "27800"), ("acpitz", "41000"), ("acpitz", "-263200"), ("x86_pkg_temp", "80000")];
        for (number, (kind, temperature)) in zones.into_iter().enumerate() {
            let zone = folder.path().join(format!("thermal_zone{number}"));
            fs::create_dir(&zone).unwrap();
            fs::write(zone.join("type"), format!("{kind}\n")).unwrap();
            fs::write(zone.join("temp"), format!("{temperature}\n")).unwrap();
        }
        assert_eq!(hottest_board_zone(folder.path()), Some(41));
    }
}
