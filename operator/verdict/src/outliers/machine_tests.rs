//! The rules that follow from how real machines are built.

use assay_crds::outcome::{Outcome, Reason, Verdict::*};
use assay_report::Report;
use serde_json::{Value, json};

use super::tests::{judge, node, verdicts};
use crate::testing::{captured, expect, report, sweep};

fn outcome(reports: &[Report], node: usize) -> Outcome {
    judge(json!({}), reports).remove(node).0
}

/// One test of nvbandwidth, with a figure for each GPU.
fn copies(test: &str, speeds: &[f64]) -> Report {
    node(speeds, |report| {
        let command = json!({"image": "i", "args": ["nvbandwidth"], "format": "Nvbandwidth"});
        report["plan"]["benchmarks"] = json!([{"name": "gemm", "command": command}]);
        report["results"][0]["series"].as_array_mut().unwrap().iter_mut().for_each(|it| it["variant"] = test.into());
    })
}

#[test]
fn siblings_that_compete_are_not_each_others_peers() {
    let built_so = || copies("all_to_host_bidirectional_memcpy_ce", &[19.0, 19.0, 12.0, 19.0]);
    assert_eq!(verdicts(&[built_so()]), [NoVerdict]);
    let odd = copies("all_to_host_bidirectional_memcpy_ce", &[19.0, 12.0, 12.0, 19.0]);
    let fleet = [built_so(), built_so(), built_so(), odd];
    assert_eq!(verdicts(&fleet), [Pass, Pass, Pass, Fail]);
    expect(&outcome(&fleet, 3), Fail, Reason::Outlier, "its 3 peers, 19 TFLOP/s; the limit is 15%.");
    assert!(outcome(&fleet, 3).message.ends_with("Examine GPU 1 (u)."));
}

#[test]
fn siblings_alone_fail_a_gpu_only_past_a_margin() {
    let alone = |test: &str, speed: f64| verdicts(&[copies(test, &[100.0, speed, 100.0, 100.0])])[0];
    assert_eq!([76.0, 74.0].map(|speed| alone("host_to_device_memcpy_ce", speed)), [Pass, Fail]);
    assert_eq!([86.0, 84.0].map(|speed| alone("device_local_copy", speed)), [Pass, Fail]);
    assert_eq!([76.0, 74.0].map(|speed| verdicts(&[node(&[100.0, speed, 100.0, 100.0], |_| ())])[0]), [Pass, Fail]);
}

#[test]
fn a_slot_that_is_slow_on_every_node_is_how_they_are_built() {
    let with = |speed: f64| copies("host_to_device_memcpy_ce", &[100.0, speed, 100.0, 100.0]);
    assert_eq!(verdicts(&[with(50.0), with(50.0)]), [Pass; 2]);
    assert_eq!(verdicts(&[50.0; 4].map(with)), [Pass; 4]);
    assert_eq!(verdicts(&[with(50.0), with(100.0)]), [Fail, Pass]);
}

#[test]
fn copies_to_another_kind_of_host_are_not_compared() {
    let [mut processor, mut slots] = [(); 2].map(|()| copies("host_to_device_memcpy_ce", &[14.0; 4]));
    processor.environment.cpu_model = Some("another".into());
    slots.environment.gpus[0].pci_address = Some("00000000:00:04.0".into());
    let fleet = [vec![copies("host_to_device_memcpy_ce", &[55.0; 4]); 4], vec![processor, slots]].concat();
    assert_eq!(verdicts(&fleet), [Pass; 6]);
}

#[test]
fn gpus_of_no_named_model_are_peers_only_while_most_agree() {
    let unnamed = |speeds: [f64; 4]| {
        let mut report = copies("host_to_device_memcpy_ce", &speeds);
        report.environment.gpus.clear();
        report
    };
    let fleet = |speeds: &[f64]| verdicts(&speeds.iter().map(|speed| unnamed([*speed; 4])).collect::<Vec<Report>>());
    assert_eq!(fleet(&[55.0, 55.0, 55.0, 6.0]), [Pass, Pass, Pass, Fail]);
    assert_eq!(fleet(&[55.0, 55.0, 13.0, 6.0]), [Pass; 4]);
    assert_eq!(fleet(&[55.0, 55.0, 6.0]), [Pass, Pass, Fail]);
    let named = [55.0, 55.0, 13.0, 6.0].map(|speed| copies("host_to_device_memcpy_ce", &[speed; 4]));
    assert_eq!(verdicts(&named), [Pass, Pass, Fail, Fail]);
    assert_eq!(verdicts(&[unnamed([55.0; 4]), unnamed([13.0, 13.0, 13.0, 6.0])]), [Pass, Fail]);
}

#[test]
fn two_adjacent_sizes_at_half_speed_are_a_cliff() {
    let swept = |values: [f64; 7]| {
        report(|report| sweep(report, [16, 18, 20, 22, 28, 29, 30].map(|shift| 1 << shift).into_iter().zip(values)))
    };
    let among_healthy = |values| outcome(&[vec![swept(values)], vec![swept([100.0; 7]); 3]].concat(), 0);
    let cliff = among_healthy([100., 100., 50., 2., 100., 100., 100.]);
    expect(&cliff, Fail, Reason::Outlier, "at 1 MiB: 50 GB/s is 50.0% worse");
    assert!(cliff.message.contains("the limit is 50%"));
    expect(&among_healthy([100., 100., 40., 10., 30., 100., 100.]), Fail, Reason::Outlier, "at 4 MiB: 10 GB/s");
    for values in [
        [1., 1., 100., 100., 100., 100., 100.],
        [100., 1., 1., 100., 100., 100., 100.],
        [100., 100., 1., 100., 1., 100., 100.],
        [100., 100., 51., 1., 100., 100., 100.],
    ] {
        assert_eq!(among_healthy(values).verdict, Pass, "{values:?}");
    }
}

/// `peer` among four GPUs, at the speed that `speed` gives for each sender and receiver.
fn mesh(speed: impl Fn(u16, u16) -> f64) -> Report {
    node(&[0.0; 4], |report| {
        let metric = json!({"name": "bandwidth", "unit": "GB/s", "better": "Higher"});
        let pairs = (0..4).flat_map(|gpu| (0..4).map(move |peer| (gpu, peer))).filter(|(gpu, peer)| gpu != peer);
        let series = pairs.map(|(gpu, peer)| {
            json!({"metric": metric, "gpu": gpu, "peer": peer, "variant": "direct", "points": [{"samples": [speed(gpu, peer)]}]})
        });
        report["plan"]["benchmarks"] = json!([{"name": "peer", "peer": {}}]);
        report["results"] = json!([{"name": "peer", "validity": "Valid", "series": series.collect::<Value>()}]);
    })
}

#[test]
fn pairs_may_differ_but_no_gpu_may_be_slow_with_all() {
    assert_eq!(verdicts(&[mesh(|gpu, peer| if gpu ^ 1 == peer { 48.0 } else { 10.0 })]), [Pass]);
    for slow in [mesh(|gpu, _| if gpu == 2 { 23.0 } else { 48.0 }), mesh(|_, peer| if peer == 2 { 23.0 } else { 48.0 })]
    {
        expect(&outcome(&[slow], 0), Fail, Reason::Outlier, "GPU 2 (u) is slow with every peer");
    }
}

fn powered(speed: f64, watts: u32, declared: Option<u32>) -> Report {
    node(&[speed], |report| {
        report["environment"]["gpus"][0]["powerLimitWatts"] = watts.into();
        report["environment"]["gpus"][0]["defaultPowerLimitWatts"] = 700.into();
        report["plan"]["hardware"] = json!({"powerLimitWatts": declared});
    })
}

#[test]
fn a_power_limit_that_is_lowered_on_a_few_nodes_is_no_pass() {
    let among_healthy =
        |speed| outcome(&[vec![powered(speed, 490, None)], vec![powered(1000.0, 700, None); 3]].concat(), 0);
    let limits = "GPU 0 (u) has a power limit of 490 W, and its peers have 700 W.";
    expect(&among_healthy(1000.0), NoVerdict, Reason::PowerLimited, limits);
    expect(&among_healthy(750.0), NoVerdict, Reason::PowerLimited, "750 TFLOP/s is 25.0% worse");
    expect(&among_healthy(500.0), Fail, Reason::Outlier, "50.0% worse");
    assert_eq!(verdicts(&vec![powered(750.0, 490, None); 4]), [Pass; 4]);
}

#[test]
fn a_declared_power_limit_parts_the_peers() {
    let fleet = [vec![powered(750.0, 490, Some(490)); 4], vec![powered(1000.0, 700, Some(490)); 5]].concat();
    assert_eq!(verdicts(&fleet), [Pass; 9]);
}

fn linked(width: u8, change: impl FnOnce(&mut Value)) -> Report {
    node(&[1000.0], |report| {
        let capture = json!({"offsetMs": 0, "gpus": [{"gpu": 0, "linkUnderLoad": {"generation": 4, "width": width}}]});
        report["hardware"] = json!({"admission": "Proceed", "before": capture, "after": capture});
        change(report);
    })
}

#[test]
fn a_link_is_held_against_the_same_slot_of_most_like_nodes() {
    let fleet = |widths: &[u8]| widths.iter().map(|width| linked(*width, |_| ())).collect::<Vec<Report>>();
    let words = "GPU 0 (u) has 8 PCIe lanes, and its like on other nodes has 16";
    expect(&outcome(&fleet(&[8, 16, 16]), 0), Fail, Reason::LinkDegraded, words);
    let split = judge(json!({}), &fleet(&[8, 8, 16, 16]));
    assert!(split[0].0.verdict == Pass && split[0].1.warnings[0].contains(words));

    let other_make = linked(8, |report| report["environment"]["gpus"][0]["pciAddress"] = "00000000:01:00.0".into());
    let declared = linked(8, |report| report["plan"]["hardware"] = json!({"linkWidth": 8}));
    assert_eq!(verdicts(&[fleet(&[16; 3]), vec![other_make, declared]].concat()), [Pass; 5]);
}

#[test]
fn peers_in_one_benchmark_do_not_vouch_for_another() {
    let with_own_program = node(&[1000.0], |report| {
        let metrics = json!([{"name": "speed", "better": "Higher"}]);
        let command =
            json!({"name": "own", "command": {"image": "i", "args": ["a"], "format": "Json", "metrics": metrics}});
        let series = json!([{"metric": {"name": "speed", "better": "Higher"}, "points": [{"samples": [1]}]}]);
        report["plan"]["benchmarks"].as_array_mut().unwrap().push(command);
        report["results"].as_array_mut().unwrap().push(json!({"name": "own", "validity": "Valid", "series": series}));
    });
    let fleet = [vec![with_own_program], vec![node(&[1000.0], |_| ()); 3]].concat();
    assert_eq!(verdicts(&fleet), [NoVerdict, Pass, Pass, Pass]);
}

#[test]
fn a_node_with_fewer_gpus_than_its_like_is_set_apart_and_an_odd_number_never_passes() {
    let budget = crate::testing::criteria(
        json!({"budgets": [{"benchmark": "gemm", "metric": "throughput", "min": "1 TFLOP/s"}]}),
    );
    let among_eights = |gpus: usize| {
        let fleet = [vec![node(&vec![100.0; gpus], |_| ())], vec![node(&[100.0; 8], |_| ()); 2]].concat();
        let (unjudged, standing) = judge(json!({}), &fleet).remove(0);
        let mut with_budget = crate::judge_node(&budget, [&fleet[0]]).outcome;
        standing.apply(&mut with_budget, &mut []);
        (unjudged, with_budget.verdict)
    };
    assert_eq!([1, 2, 3, 6, 7, 8].map(|gpus| among_eights(gpus).1), [Pass, Pass, NoVerdict, Pass, NoVerdict, Pass]);
    expect(&among_eights(1).0, NoVerdict, Reason::TooFewGpus, "it has 1 GPU and its peers have 8");
    expect(&among_eights(7).0, NoVerdict, Reason::TooFewGpus, "it has 7 GPUs and its peers have 8");
}

#[test]
fn a_card_with_no_bridge_is_not_held_to_the_links_of_those_that_have_one() {
    let with = |model: &str, active: u8| {
        node(&[1000.0], |report| {
            captured(report, json!([{"gpu": 0, "nvlinks": {"total": 12, "active": active}}]));
            report["environment"]["gpus"][0]["model"] = json!(model);
        })
    };
    let among = |model, active| outcome(&[vec![with(model, active)], vec![with(model, 12); 3]].concat(), 0).reason;
    assert_eq!([among("X PCIe", 0), among("X PCIe", 8)], [Reason::Passed, Reason::NvLinkDown]);
    assert_eq!(among("X SXM", 0), Reason::NvLinkDown);
    let widths = [8, 8, 8, 16, 16, 16, 16].map(|width| linked(width, |_| ()));
    assert_eq!(outcome(&widths, 0).reason, Reason::LinkDegraded);
}

#[test]
fn an_outlier_is_told_with_its_own_cause_or_as_slow_on_all_its_gpus() {
    let among_healthy = |slow: Report| {
        let healthy = || vec![node(&[1000.0; 2], |_| ()); 2];
        outcome(&[healthy(), vec![slow], healthy()].concat(), 2).message
    };
    let hot = |gpu: u8| {
        move |report: &mut Value| {
            captured(report, json!([{"gpu": gpu, "ceilingCelsius": 87, "underLoad": {"celsius": 86}}]))
        }
    };
    assert!(among_healthy(node(&[1000.0, 700.0], hot(1))).contains("It ran hot"));
    assert!(among_healthy(node(&[1000.0, 700.0], hot(0))).contains("The evidence shows no cause. Examine GPU 1"));
    assert!(among_healthy(node(&[701.0, 700.0], |_| ())).starts_with("gemm throughput on all 2 GPUs"));
}

#[test]
fn a_time_that_is_too_long_has_an_upper_limit() {
    let taking = |seconds: f64| {
        node(&[seconds], |report| report["results"][0]["series"][0]["metric"]["better"] = json!("Lower"))
    };
    let (_, standing) = judge(json!({}), &[200.0, 100.0, 100.0, 100.0].map(taking)).remove(0);
    assert_eq!((standing.checks[0].min, standing.checks[0].max), (None, Some(115.into())));
}

#[test]
fn a_gpu_counts_by_its_best_pair_and_is_named_before_any_one_pair() {
    assert_eq!(verdicts(&[mesh(|gpu, peer| if gpu == 2 && peer == 0 { 10.0 } else { 48.0 })]), [Pass]);
    let slow = mesh(|gpu, peer| if gpu == 2 { [20.0, 1.0, 0.0, 20.0][peer as usize] } else { 48.0 });
    let fleet = [vec![slow], vec![mesh(|_, _| 48.0); 3]].concat();
    expect(&outcome(&fleet, 0), Fail, Reason::Outlier, "GPU 2 (u) is slow with every peer");
    let both = mesh(|gpu, _| [48.0, 48.0, 20.0, 10.0][gpu as usize]);
    expect(&outcome(&[both], 0), Fail, Reason::Outlier, "GPU 3 (u) is slow with every peer");
}
