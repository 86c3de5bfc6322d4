//! Sweeps that are spread over launches, and long ones.

use super::{Format::NcclTests, nccl::bare, *};

/// One launch of an old version, which names no collective, at 1 GB/s.
fn launch(redop: &str, bus: &str, megabytes: u64) -> String {
    bare("redop time algbw busbw #wrong", &format!("{megabytes}000000 1 int8 {redop} {megabytes}000.0 1.00 {bus} 0"))
}

/// Each sweep's variant and sizes, in megabytes.
fn sweeps(args: &[&str], launches: &[String]) -> Vec<String> {
    let command = Command { args: args.iter().map(ToString::to_string).collect(), ..command(NcclTests) };
    let measured = command.read(&launches.concat());
    assert_eq!(measured.problem, None);
    let describe = |series: &Series| {
        let sizes: Vec<u64> = series.points.iter().map(|point| point.size.unwrap() / 1_000_000).collect();
        format!("{} {sizes:?}", series.dimensions.variant.as_ref().unwrap())
    };
    measured.series.iter().map(describe).collect()
}

fn steps(sizes: impl Iterator<Item = u64>) -> String {
    bare("time algbw busbw #wrong", &sizes.map(|size| format!("{size} 1 int8 1.00 1.00 1.00 0\n")).collect::<String>())
}

#[test]
fn one_launch_for_each_size_is_one_sweep() {
    let launches = [1, 64, 8].map(|size| launch("sum", "1.50", size));
    assert_eq!(sweeps(&["all_reduce_perf"], &launches), ["all_reduce [1, 8, 64]"]);
    assert_eq!(sweeps(&["sh", "-c", "all_reduce_perf -b 1; all_reduce_perf"], &launches), ["all_reduce [1, 8, 64]"]);
    assert_eq!(sweeps(&["./loop.sh"], &launches), ["table 1 [1, 8, 64]"]);
    let echoed = ["$ for size in 1M 64M 8M; do all_reduce_perf -b $size; done\n".to_owned(), launches.concat()];
    assert_eq!(sweeps(&["./loop.sh"], &echoed), ["all_reduce [1, 8, 64]"]);
}

#[test]
fn launches_that_can_be_of_different_collectives_stay_apart() {
    let alike = [1, 1, 8, 8].map(|size| launch("none", "0.75", size));
    assert_eq!(sweeps(&["./loop.sh"], &alike), ["table 1 [1, 8]", "table 2 [1, 8]"]);
    let unlike = [launch("sum", "1.50", 1), launch("sum", "0.75", 2), launch("none", "0.75", 4)];
    assert_eq!(sweeps(&["all_reduce_perf"], &unlike), ["all_reduce [1]", "table 1 [2]", "table 2 [4]"]);
}

#[test]
fn a_sweep_in_small_steps_is_read_whole_and_thinned_for_a_report() {
    let mut measured = read_as(NcclTests, &steps((1..=9001).map(|step| step << 20)));
    assert_eq!(measured.series[0].points.len(), 9001);
    fit_report(&mut measured);
    let kept: Vec<u64> = measured.series[0].points.iter().map(|point| point.size.unwrap() >> 20).collect();
    assert_eq!((kept.len(), measured.problem), (1024, None));
    assert!((0..14).map(|shift| 1 << shift).chain([9001]).all(|size| kept.contains(&size)), "{kept:?}");
    assert!(kept.windows(2).all(|pair| (1..=16).contains(&(pair[1] - pair[0]))), "{kept:?}");
}

#[test]
fn a_report_keeps_all_that_fits_and_says_when_series_do_not() {
    let fitted = |(copies, sizes): (usize, u64)| {
        let one = read_as(NcclTests, &steps(1..=sizes));
        let mut measured = Measured { series: vec![one.series[0].clone(); copies], ..Measured::default() };
        fit_report(&mut measured);
        (measured.series.iter().map(|series| series.points.len()).sum::<usize>(), measured.problem.is_some())
    };
    assert_eq!([(4, 1024), (8, 1024), (4097, 2)].map(fitted), [(4096, false), (4096, false), (4096, true)]);
}

#[test]
fn a_sweep_past_the_limit_is_refused_with_the_flag_that_shortens_it() {
    let metric = crate::Metric::bus_bandwidth();
    let mut findings = Findings::default();
    let refused = (1..).find_map(|line| findings.add(line, &metric, Default::default(), Some(line as u64), 1.0).err());
    let expected = "line 131073: more than 131072 measurements. Double the size at each step, with -f 2.";
    assert_eq!(refused.unwrap().message, expected);
}
