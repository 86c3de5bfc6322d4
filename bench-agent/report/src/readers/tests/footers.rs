//! What nccl-tests and rccl-tests say of their own run: wrong values, other checks, and a job of one rank.

use super::{
    Format::NcclTests,
    json::{NCCL, RCCL},
    nccl::{TABLE, bare},
    *,
};
use crate::plan::Sensitivity;

#[test]
fn any_check_that_failed_is_quoted_wherever_it_stands_in_the_footer() {
    let check = "# Some new check   : 2 FAILED\n";
    for text in [TABLE.replace("# Avg", &format!("{check}# Avg")), format!("{TABLE}{check}{TABLE}")] {
        let found = read_as(NcclTests, &text).problem.unwrap();
        assert_eq!(found.cause, Cause::CommandFailed);
        assert!(found.message.ends_with("\"Some new check : 2 FAILED\""), "{found}");
        assert_eq!(read_as(NcclTests, &text.replace("2 FAILED", "0 OK")).problem, None);
    }
    let json = NCCL.replace("\"errors\"", "\"some_new_check\": {\"okay\": false}, \"errors\"");
    assert!(problem(NcclTests, &json).ends_with("some_new_check is {\"okay\":false}"));
    assert_eq!(read_as(NcclTests, &json.replace("false", "true")).problem, None);
}

#[test]
fn a_failure_comes_with_the_warning_that_explains_it() {
    let text = "a:1:1 [0] misc/shm.cc:9 NCCL WARN no room in /dev/shm\na: Test NCCL failure x.cu:1 'system error'\n";
    let expected = "line 2: Test NCCL failure x.cu:1 'system error', after NCCL warned: no room in /dev/shm";
    assert_eq!(problem(NcclTests, text), expected);
    let too_few = "Invalid number of GPUs: 8 requested but only 7 were found.";
    assert_eq!(problem(NcclTests, &format!("# nThread 1 nGpus 8\n{too_few}\n")), format!("line 2: {too_few}"));
}

#[test]
fn wrong_values_are_told_once_with_their_count_size_and_hosts() {
    let failed = TABLE.replace("0 OK", "2 FAILED");
    let one_row = failed.replace("0.01       0   256", "0.01      64   256");
    assert_eq!(details(NcclTests, &one_row), ["64 wrong values at 1 KiB out of place"]);
    assert_eq!(
        details(NcclTests, &one_row.replace("9.00     N/A", "9.00 1").replace("9gpu device  3", "other device  3")),
        ["64 wrong values at 1 KiB out of place, the first of 2 measurements with wrong values; the job spans 2 hosts"]
    );
    assert_eq!(details(NcclTests, &failed), ["the tool found values out of bounds in 2 of its checks"]);

    let json = NCCL.replace("\"nwrong\": 0.0", "\"nwrong\": 1").replace("\"okay\": true", "\"okay\": false");
    assert_eq!(details(NcclTests, &json), ["1 wrong value at 8000 bytes in place; the job spans 2 hosts"]);
    assert_eq!(details(NcclTests, &RCCL.replace("\"0\"", "\"12\"")), ["12 wrong values at 8000 bytes out of place"]);
}

#[test]
fn wrong_values_are_found_after_a_run_that_broke_off() {
    let text = NCCL.replace("out_of_bounds", "other") + &NCCL.replace("\"nwrong\": 0.0", "\"nwrong\": 3");
    assert_eq!(details(NcclTests, &text).len(), 1);
}

#[test]
fn one_rank_measures_no_link_in_any_form() {
    let alone =
        |row: &str| format!("#  Rank 0 Pid 1 on a device 0 [0x01] GPU\n{}", bare("time algbw busbw #wrong", row));
    let reduced = alone("8000000 2000000 float 10.00 800.00 0.00 0");
    let forms = [
        // A broadcast's bus bandwidth is then the speed of a copy within the GPU.
        alone("8000000 2000000 float 10.00 800.00 800.00 0"),
        bare("time algbw busbw #wrong", "8000000 2000000 float 10.00 800.00 0.00 0"),
        reduced.lines().flat_map(|line| [line, "\n"].repeat(2)).collect(),
        NCCL.replace("\"ngpus\": 2", "\"ngpus\": 1").replace("\"rank\": 2", "\"rank\": 0"),
        RCCL.replace("\"ranks\": 8", "\"gpus\": 1"),
        reduced.clone(),
    ];
    for text in forms {
        let found = read_as(NcclTests, &text).problem.unwrap();
        assert!(
            found.cause == Cause::NotMeasured && found.message.starts_with("the job had one rank"),
            "{text}{found}"
        );
    }
    assert_eq!(Command { sensitivity: Sensitivity::Correctness, ..command(NcclTests) }.read(&reduced).problem, None);
}

#[test]
fn one_process_with_several_gpus_is_several_ranks() {
    let measured = read_as(NcclTests, &RCCL.replace("\"ranks\": 8", "\"ranks\": 1, \"gpusPerRank\": 8"));
    assert_eq!(measured, read_as(NcclTests, RCCL));
}
