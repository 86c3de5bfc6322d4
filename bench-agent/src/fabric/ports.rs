//! The node's InfiniBand and RoCE ports, as sysfs shows them.

use std::{fs, path::Path};

use assay_report::{Finite, fabric::Port};

const MAX_PORTS: usize = 64;
/// Those of the link itself. Discards and waits also count congestion.
const ERROR_COUNTERS: [&str; 5] =
    ["symbol_error", "link_error_recovery", "link_downed", "port_rcv_errors", "local_link_integrity_errors"];

/// Each with all the errors that it has ever counted.
pub struct Ports(Vec<Port>);

impl Ports {
    pub fn read(folder: &Path) -> Self {
        Self(crate::host::below(folder, "*/ports/*").into_iter().filter_map(|it| port(&it)).take(MAX_PORTS).collect())
    }

    pub fn since(mut self, earlier: &Self) -> Vec<Port> {
        for port in &mut self.0 {
            let before = earlier.0.iter().find(|before| before.name == port.name);
            port.new_errors = port.new_errors.saturating_sub(before.map_or(u64::MAX, |before| before.new_errors));
        }
        self.0
    }
}

fn port(folder: &Path) -> Option<Port> {
    let read = |name: &str| fs::read_to_string(folder.join(name)).ok();
    let count = |counter: &&str| read(&format!("counters/{counter}"))?.trim().parse::<u64>().ok();
    let adapter = folder.parent()?.parent()?.file_name()?;
    Some(Port {
        name: format!("{}:{}", adapter.display(), folder.file_name()?.display()).into(),
        active: read("state")?.trim().ends_with(": ACTIVE"),
        // As in `400 Gb/sec (4X NDR)`.
        gigabits_per_second: read("rate").and_then(|rate| Finite::new(rate.split(' ').next()?.parse().ok()?)),
        new_errors: ERROR_COUNTERS.iter().filter_map(count).fold(0, u64::saturating_add),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_that_are_new_count() {
        let root = tempfile::tempdir().unwrap();
        let put = |path: &str, content: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
        };
        put("mlx5_0/ports/1/state", "4: ACTIVE\n");
        put("mlx5_0/ports/1/rate", "400 Gb/sec (4X NDR)\n");
        put("mlx5_0/ports/1/counters/symbol_error", "70\n");
        put("mlx5_1/ports/1/state", "1: DOWN\n");
        let before = Ports::read(root.path());
        put("mlx5_0/ports/1/counters/symbol_error", "75\n");
        put("mlx5_0/ports/1/counters/link_downed", "N/A (no PMA)\n");
        let healthy =
            Port { name: "mlx5_0:1".into(), active: true, gigabits_per_second: Some(400.into()), new_errors: 5 };
        assert_eq!(
            Ports::read(root.path()).since(&before),
            [healthy, Port { name: "mlx5_1:1".into(), ..Port::default() }]
        );
    }
}
