//! With no Kubernetes, between network namespaces or on loopback.

use std::process::Command;

use anyhow::Result;
use assay_e2e::{
    Background,
    fabric::{Check, Network},
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

#[test]
fn a_slow_node_a_slow_pair_a_dead_pair_and_a_cut_are_each_named() -> Result<()> {
    let slowed = |size: usize, is_slow: fn(usize, usize) -> bool| {
        let network = Network::new(size)?;
        let paths = (0..size).flat_map(|from| (0..size).map(move |to| (from, to)));
        paths.filter(|(from, to)| is_slow(*from, *to)).try_for_each(|(from, to)| network.slow(from, to, 70))?;
        network.check()
    };
    assert_eq!(slowed(5, |from, _| from == 3)?, "1 Node[3]");
    assert_eq!(slowed(5, |from, to| (from, to) == (1, 4))?, "1 Pair[1,4]");
    assert_eq!(slowed(7, |from, to| (from < 3) != (to < 3))?, "1 Cut[0,1,2]");
    let network = Network::new(5)?;
    network.sever([0, 2])?;
    assert_eq!(network.check()?, "1 Pair[0,2]");
    Ok(())
}

#[test]
fn a_clean_network_has_no_finding_on_a_busy_machine() -> Result<()> {
    let spin = |_| Ok(Background(Command::new("sh").args(["-c", "while :; do :; done"]).spawn()?));
    let _load: Vec<Background> = (0..std::thread::available_parallelism()?.get()).map(spin).collect::<Result<_>>()?;
    let network = Network::new(6)?;
    for _ in 0..3 {
        assert_eq!(network.check()?, "0");
    }
    // With no cap the cores are what is measured, and there may be no verdict.
    let mut check = Check::on_loopback(4, &[])?;
    let _members: Vec<Background> =
        (0..4).map(|it| check.join(&it.to_string(), "gpus=0", &[])).collect::<Result<_>>()?;
    assert!(["0", "2"].contains(&&*check.end()?));
    Ok(())
}

#[test]
fn a_member_that_hangs_or_joins_late_costs_only_its_own_tests() -> Result<()> {
    let mut check = Check::on_loopback(5, &["--wait", "3s", "--max-deviation", "95%"])?;
    let members: Vec<Background> =
        (0..4).map(|it| check.join(&it.to_string(), "gpus=0", &[])).collect::<Result<_>>()?;
    check.await_words("3", "round ")?;
    kill(Pid::from_raw(members[3].0.id() as i32), Signal::SIGSTOP)?;
    let _late = check.join("4", "gpus=0", &[])?;
    assert_eq!(check.end()?, "2");
    let printed = check.await_words("coordinator", "Nodes cleared: 4 of 5")?;
    assert!(printed.contains("not judged: 3: it has been silent for 8s"), "{printed}");
    Ok(())
}

#[test]
fn a_slow_rail_of_stand_in_gpus_is_put_down_to_its_node() -> Result<()> {
    let mut check = Check::on_loopback(4, &["--max-deviation", "70%"])?;
    let join = |(node, rail): (usize, u8)| {
        check.join(&node.to_string(), &format!("rail_megabytes=10,gpu1.rail_megabytes={rail}"), &[])
    };
    let _members: Vec<Background> = [10, 1, 10, 10].into_iter().enumerate().map(join).collect::<Result<_>>()?;
    assert_eq!(check.end()?, "1 Node[1]@[1]");
    Ok(())
}
