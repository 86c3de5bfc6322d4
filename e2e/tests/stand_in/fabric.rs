//! Fabric checks by real agents on loopback. `tests/soak` has the faults of a network.

use anyhow::Result;
use assay_e2e::{Background, fabric::Check};

/// Loopback's speed is that of the cores, which other tests share.
const ANY_SPEED: [&str; 2] = ["--max-deviation", "95%"];
/// A member that mostly waits for its link, and leaves the cores to other tests.
const SLOW_LINK: &str = "rail_megabytes=5";
const ONE_SLOW_RAIL: &str = "gpus=1,rail_megabytes=5";

fn join_all(check: &Check, settings: &[&str]) -> Result<Vec<Background>> {
    settings.iter().enumerate().map(|(number, settings)| check.join(&number.to_string(), settings, &[])).collect()
}

fn reasons(check: &Check) -> Result<Vec<String>> {
    let (_, results) = check.results()?;
    Ok(results["nodes"].as_array().unwrap().iter().map(|node| node["reason"].as_str().unwrap().into()).collect())
}

#[test]
fn members_with_no_gpu_pass_only_on_the_fallback() -> Result<()> {
    let mut check = Check::on_loopback(3, &ANY_SPEED)?;
    let _members = join_all(&check, &["gpus=0"; 3])?;
    assert_eq!(check.end()?, "0");
    assert_eq!(reasons(&check)?, ["PassedOnFallback"; 3]);
    Ok(())
}

#[test]
fn wrong_values_are_put_down_to_their_node_and_rail() -> Result<()> {
    let mut check = Check::on_loopback(4, &ANY_SPEED)?;
    let faulty = format!("{SLOW_LINK},gpu1.fault=flip,gpu1.in=compare_share");
    let _members = join_all(&check, &[SLOW_LINK, &faulty, SLOW_LINK, SLOW_LINK])?;
    assert_eq!(check.end()?, "1 Node[1]@[1]");
    Ok(())
}

#[test]
fn gpus_that_talk_over_tcp_are_never_green() -> Result<()> {
    let mut check = Check::on_loopback(3, &ANY_SPEED)?;
    let _members = join_all(&check, &[format!("{SLOW_LINK},network=Socket").as_str(); 3])?;
    assert_eq!(check.end()?, "2");
    check.await_words("coordinator", "its GPUs talked over TCP").map(drop)
}

#[test]
fn strangers_are_refused_and_a_member_that_dies_costs_only_its_own_tests() -> Result<()> {
    let mut check = Check::on_loopback(5, &ANY_SPEED)?;
    let mut members = join_all(&check, &[ONE_SLOW_RAIL; 4])?;
    check.await_words("coordinator", "4 of 5")?;
    for (name, token, words) in [("4~stranger", "guess", "has another token"), ("0~twin", "secret", "has the name 0")] {
        let code = check.join(name, ONE_SLOW_RAIL, &[("ASSAY_FABRIC_TOKEN", token)])?.0.wait()?.code();
        assert_eq!(code, Some(2), "{}", check.await_words(name, words)?);
        check.await_words(name, words).and(check.await_words("coordinator", words))?;
    }
    let doomed = check.join("4", ONE_SLOW_RAIL, &[])?;
    check.await_words("4", "round ")?;
    drop(doomed);
    assert_eq!(check.end()?, "2");
    assert_eq!(reasons(&check)?, [&["MemberLost"][..], &["Passed"; 4]].concat());
    assert!(members.iter_mut().all(|member| member.0.wait().unwrap().success()));
    Ok(())
}

#[test]
fn a_coordinator_that_dies_loses_no_finished_round_and_its_members_end() -> Result<()> {
    let mut check = Check::on_loopback(4, &ANY_SPEED)?;
    let mut members = join_all(&check, &[ONE_SLOW_RAIL; 4])?;
    check.await_words("coordinator", "round 2")?;
    check.coordinator.0.kill()?;
    assert!(members.iter_mut().all(|member| member.0.wait().unwrap().code() == Some(2)));
    check.await_words("0", "the coordinator left before the end")?;
    let (code, results) = check.results()?;
    assert!(code == 2 && results["message"].as_str().unwrap().contains("broke off after round 1"), "{results}");
    Ok(())
}
