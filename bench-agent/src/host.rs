//! What Linux says of the host.

use std::{fs, path::Path};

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

fn read(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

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
