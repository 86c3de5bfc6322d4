use super::{Format::NcclTests, *};

pub const TABLE: &str = "\
# Collective test starting: all_reduce_perf
# nThread 1 nGpus 4 minBytes 1024 maxBytes 100000000000 step: 2(factor) validation: 1
#  Rank  0 Group  0 Pid 7 on   9gpu device  0 [0000:01:00] Example GPU
#  Rank  1 Group  0 Pid 7 on   9gpu device  1 [0000:02:00] Example GPU
#  Rank  2 Group  0 Pid 7 on   9gpu device  2 [0000:03:00] Example GPU
#  Rank  3 Group  0 Pid 7 on   9gpu device  3 [0000:04:00] Example GPU
9gpu:7:7 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM
#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             (us)  (GB/s)  (GB/s)
           0             0     float     sum      -1     0.20    0.00    0.00       0     0.20    0.00    0.00       0
        1024           256     float     sum      -1   128.00    0.01    0.01       0   256.00    0.00    0.01       0
100000000000   25000000000     float     sum      -1  1000000  100.00  150.00       0  1.7e+07    6.00    9.00     N/A
# Errors with asterisks indicate errors that have exceeded the maximum threshold.
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 26.5
";

/// A table with no banner, of these columns after `type` and this one row.
pub fn bare(columns: &str, row: &str) -> String {
    format!("# size count type {columns}\n{row}\n# Out of bounds values : 0 OK\n# Avg bus bandwidth : 1\n")
}

#[test]
fn bandwidth_comes_from_size_and_time_unless_the_time_is_coarser() {
    let expected = [
        "all_reduce float out of place 1024 = 0.012",
        "all_reduce float out of place 100000000000 = 150",
        "all_reduce float in place 1024 = 0.006",
        "all_reduce float in place 100000000000 = 9",
    ];
    assert_eq!(points(NcclTests, TABLE), expected);
}

#[test]
fn the_launch_is_described() {
    let Execution { ranks, hosts, gpu_model, transports, .. } = read_as(NcclTests, TABLE).execution.unwrap();
    assert_eq!(
        (ranks, hosts, gpu_model, transports),
        (Some(4), Some(1), Some("Example GPU".into()), vec!["P2P".into()])
    );
}

#[test]
fn columns_are_found_by_name() {
    let (old, new) = ("time algbw busbw error", "time algbw busbw #wrong");
    let wide = format!("{new} i_min i_max i_p99 i_cv%");
    let (half, cpu) = ("10.00 0.80 0.80", "cputime algbw busbw #wrong");
    for (columns, cells) in [
        (format!("{old} {old}"), format!("{half} 5e-07 {half} 5e-07")),
        (format!("redop {old} {old}"), format!("{half} N/A {half} N/A")),
        (format!("root {old} {old}"), format!("0 {half} 0e+00 {half} 0e+00")),
        (format!("redop root {new} {new} timestamp"), format!("none -1 {half} 0 {half} 0 2026-01-01 10:00:00")),
        (format!("redop root {wide} {wide}"), format!("sum -1 {half} 0 1 2 3 4 {half} 0 1 2 3 4")),
        (format!("redop root {cpu} {cpu}"), "sum -1 1.00 0.80 0.80 0 1.00 0.80 0.80 0".to_owned()),
    ] {
        let text = bare(&columns, &format!("8000 2000 half {cells}"));
        assert_eq!(
            points(NcclTests, &text),
            ["table 1 half out of place 8000 = 0.8", "table 1 half in place 8000 = 0.8"]
        );
        assert!(wrong(&read_as(NcclTests, &text)).is_empty());
    }
}

#[test]
fn a_log_line_may_split_a_row() {
    let log = "9gpu:7:9 [0] NCCL INFO Connected all rings\n";
    let split = TABLE.replace("-1   128.00", &format!("-1{log}{log}\n   128.00"));
    let tagged: String = split.lines().map(|line| format!("3: {line}\n")).collect();
    assert_eq!([points(NcclTests, &split), points(NcclTests, &tagged)], [(); 2].map(|()| points(NcclTests, TABLE)));
}

#[test]
fn only_repeats_of_one_case_are_merged() {
    assert_eq!(points(NcclTests, &TABLE.repeat(2))[0], "all_reduce float out of place 1024 = 0.012 0.012");
    let unnamed = TABLE.replace("# Collective test starting: all_reduce_perf\n", "");
    for other in [TABLE.replace(" sum ", " max "), TABLE.replace(" -1 ", "  2 "), TABLE.replace("float", "half")] {
        assert_eq!(points(NcclTests, &format!("{TABLE}{other}")).len(), 8);
    }
    assert_eq!(points(NcclTests, &unnamed.repeat(2)).len(), 8);
    let two_ranks = TABLE.replace("Rank  2", "Rank  0").replace("Rank  3", "Rank  1");
    assert!(problem(NcclTests, &format!("{TABLE}{two_ranks}")).contains("2 ranks, and an earlier one 4"));
}

#[test]
fn an_old_table_takes_its_name_from_the_command_line() {
    let unnamed = TABLE.replace("# Collective test starting: all_reduce_perf\n", "");
    assert_eq!(points(NcclTests, &format!("$ ./all_reduce_perf -g 4\n{unnamed}")), points(NcclTests, TABLE));
    let command = Command { args: vec!["/opt/all_reduce_perf".into()], ..command(NcclTests) };
    assert_eq!(command.read(&unnamed).series, read_as(NcclTests, TABLE).series);
}

#[test]
fn wrong_values_are_found_in_rows_and_in_the_footer_whatever_follows() {
    for (from, to, line) in [("0.01       0   256", "0.01 2.68435e+08   256", 11), ("0 OK", "4 FAILED", 14)] {
        let measured = read_as(NcclTests, &format!("{}{TABLE}", TABLE.replace(from, to)));
        assert_eq!(*wrong(&measured)[0].name, format!("all_reduce (line {line})"));
    }
    let nan = bare("time algbw busbw error", "8 2 float 1.00 0.01 0.01 nan");
    assert_eq!(wrong(&read_as(NcclTests, &nan)).len(), 1);
    let unchecked = bare("time algbw busbw #wrong", "8 2 float 1.00 0.01 0.01 N/A");
    assert_eq!(read_as(NcclTests, &unchecked).answers, []);
}

#[test]
fn each_damage_is_named_with_its_line_even_before_a_sound_table() {
    for (from, to, expected) in [
        ("# Out of", "9gpu: Test NCCL failure x.cu:1 'unhandled'\n# Out of", "line 14: Test NCCL failure x.cu:1"),
        ("# Out of bounds values : 0 OK\n", "", "line 15: the test that began on line 1 has no footer"),
        ("0 OK", "0 O", "line 14: the footer says neither"),
        (": 26.5", ": 26.5 FAILED", "line 15: all_reduce missed the tool's own"),
        ("128.00", "128,00", "line 11: \"128,00\" is not a number"),
        ("128.00", "nan", "line 11: a time or a bandwidth is NaN"),
        ("128.00", "0.00", "line 11: the time is 0"),
        ("128.00", "", "line 11: the row lacks cells"),
        ("  1024  ", " 1,024  ", "line 11: the row has no size"),
        ("busbw", "", "line 14: a table ends here whose header is missing"),
    ] {
        let found = problem(NcclTests, &format!("{}{TABLE}", TABLE.replace(from, to)));
        assert!(found.starts_with(expected), "{found}");
    }
    assert_eq!(problem(NcclTests, &bare("time algbw busbw error", "")), "line 4: table 1 has no rows");
}

#[test]
fn a_wrong_value_is_kept_after_any_number_of_right_tables() {
    let text = TABLE.repeat(70) + &TABLE.replace("0 OK", "4 FAILED");
    assert_eq!(wrong(&read_as(NcclTests, &text)).len(), 1);
}

#[test]
fn a_footer_that_counts_wrong_values_is_not_ok() {
    assert!(problem(NcclTests, &TABLE.replace("0 OK", "4 OK")).contains("neither 0 OK nor FAILED"));
}
