//! A file of some of a node's GPUs does not pass the node.

use crate::{AT_LEAST_90, Folder, manifest, sweep};

fn with_ranks(ranks: u8, speed: f64) -> String {
    let more: String = (2..ranks)
        .map(|rank| format!("#  Rank {rank} Group 0 Pid 1 on host device {rank} [0x00] Example GPU\n"))
        .collect();
    sweep(speed).replacen("# size", &(more + "# size"), 1)
}

fn fleet(last_has: u8) -> Folder {
    let folder = Folder::new();
    for (name, speed) in [("a", 1.0), ("b", 1.001), ("c", 1.002), ("d", 1.003)] {
        folder.write(name, with_ranks(8, speed));
    }
    folder.write("e", with_ranks(last_has, 1.0));
    folder
}

#[test]
fn a_tool_that_ran_on_fewer_gpus_than_are_expected_fails() {
    let folder = fleet(7);
    folder.write("run.yaml", manifest(&format!("gpus: {{expected: 8}}, {AT_LEAST_90}")));
    folder
        .run("check a b c d e -f run.yaml")
        .expect(1, "1 of 5 nodes failed. e: the tool ran on 7 GPUs, and the manifest expects 8");
}

#[test]
fn fewer_gpus_than_its_peers_are_named() {
    fleet(7).run("check a b c d e").expect(2, "e: it has 7 ranks and its peers have 8");
    let budgeted =
        |last_has| fleet(last_has).write("run.yaml", manifest(AT_LEAST_90)).run("check a b c d e -f run.yaml");
    budgeted(7).expect(2, "NoVerdict (TooFewGpus)");
    budgeted(4).expect(0, "it has 4 ranks and its peers have 8");
}
