use super::{Format::Nvbandwidth, *};

pub const TEXT: &str = "\
nvbandwidth Version: v0.8
Running host_to_device_memcpy_ce.
memcpy CE CPU(row) -> GPU(column) bandwidth (GB/s)
           0         1
 0     50.25     40.50

SUM host_to_device_memcpy_ce 90.75
COEFFICIENT_OF_VARIATION host_to_device_memcpy_ce 0.10

Waived:
Running device_to_device_latency_sm.
Device to Device Latency SM GPU(row) <-> GPU(column) (ns)
           0         1
 0       N/A    700.00
 1    710.00       N/A

SUM device_to_device_latency_sm 1410.00
";

pub const JSON: &str = r#"Warning: {persistence} mode is off
{
  "nvbandwidth" :
  {
    "testcases" : [
      {"name": "host_to_device_memcpy_ce", "status": "Passed", "bandwidth_matrix": [["50.25", "40.5"]]},
      {"name": "all_to_one_read_ce", "status": "Waived"},
      {"name": "device_to_device_latency_sm", "status": "Passed", "bandwidth_matrix": [["N/A", "700"], ["710", "N/A"]]}
    ]
  }
}
NOTE: results vary
"#;

pub const PAIRS: &str = "\
nvbandwidth Version: v0.8
Process 0 (tray-a): device 0: Example GPU (00000008:01:00)
Process 1 (tray-b): device 0: Example GPU (00000008:01:00)
Running multinode_bisect_write_ce.
Bisect benchmarking, simultaneous write CE BW
             0
0->1    700.50
1->0    710.25

SUM multinode_bisect_write_ce 1410.75
";

fn json(cases: serde_json::Value) -> String {
    format!("{:#}", json!({"nvbandwidth": {"testcases": cases}}))
}

#[test]
fn text_and_json_give_each_gpu_and_each_pair_but_no_total() {
    let expected = [
        "GPU 0 host_to_device_memcpy_ce = 50.25",
        "GPU 1 host_to_device_memcpy_ce = 40.5",
        "GPU 0 to GPU 1 device_to_device_latency_sm = 700",
        "GPU 1 to GPU 0 device_to_device_latency_sm = 710",
    ];
    assert_eq!(points(Nvbandwidth, TEXT), expected);
    let series = read_as(Nvbandwidth, JSON).series;
    assert_eq!(series, read_as(Nvbandwidth, TEXT).series);
    assert_eq!([&*series[0].metric.unit, &*series[2].metric.unit], ["GB/s", "ns"]);
}

#[test]
fn sums_alone_are_not_taken_for_a_gpus_bandwidth() {
    let series = read_as(Nvbandwidth, "SUM host_to_device_memcpy_ce 90.75\n").series;
    assert_eq!((&*series[0].metric.name, series[0].dimensions.gpu), ("bandwidthSum", None));
}

#[test]
fn each_damage_is_named() {
    for (text, from, to, expected) in [
        (TEXT, " 1    710.00       N/A\n", "", "line 16: the cells of device_to_device_latency_sm add up to 700.00"),
        (TEXT, "     40.50", "", "line 5: the row has 1 cells under 2 columns"),
        (TEXT, "40.50", "nan", "line 5: \"nan\" is not a measurement"),
        (TEXT, "SUM host_to_device_memcpy_ce 90.75", "", "line 11: the test that began on line 2 has no SUM"),
        (TEXT, "Waived:", "[CUDA_ERROR_NO_DEVICE] none", "line 10: [CUDA_ERROR_NO_DEVICE]"),
        (JSON, "Waived", "Error", "line 2: all_to_one_read_ce has the status Error"),
        (JSON, "Waived", "Passed", "line 2: all_to_one_read_ce has no measurement"),
        (TEXT, "Waived:", "[cudaErrorUnknown] x in expression y", "line 10: [cudaErrorUnknown]"),
        (TEXT, "Waived:", "&&&& nvbandwidth test FAILED", "line 10: &&&& nvbandwidth test FAILED"),
        (JSON, "\"status\"", "\"error\": \"late\", \"status\"", "line 2: host_to_device_memcpy_ce failed: late"),
        (JSON, "[\"710\", ", "[\"1\", \"2\"], [\"710\", ", "line 2: device_to_device_latency_sm has 3 rows for 2 GPUs"),
        (JSON, "\"testcases\"", "\"error\": \"no driver\", \"testcases\"", "line 2: no driver"),
    ] {
        let found = problem(Nvbandwidth, &text.replace(from, to));
        assert!(found.starts_with(expected), "{found}");
    }
}

#[test]
fn a_bisection_gives_its_pairs_with_labels_or_without() {
    let expected =
        ["GPU 0 to GPU 1 multinode_bisect_write_ce = 700.5", "GPU 1 to GPU 0 multinode_bisect_write_ce = 710.2"];
    assert_eq!(points(Nvbandwidth, PAIRS), expected);
    assert_eq!(points(Nvbandwidth, &PAIRS.replace("0->1", " 0-> 1")), expected);
    let case =
        json!({"name": "multinode_bisect_write_ce", "status": "Passed", "bandwidth_matrix": [["700.5"], ["710.25"]]});
    assert_eq!(points(Nvbandwidth, &json(json!([case]))), expected);
}

#[test]
fn both_directions_and_their_total_are_three_matrices_in_json_as_in_text() {
    let name = "device_to_device_bidirectional_memcpy_write_ce";
    let parts = [("write1", 30.0), ("write2", 20.0), ("total", 50.0)];
    let text = parts.map(|(part, value)| {
        format!("0 1\n0 N/A {value:.2}\n1 {value:.2} N/A\nSUM {name}_{part} {:.2}\n", 2.0 * value)
    });
    let rows = parts.map(|(_, value)| [["N/A".to_owned(), value.to_string()], [value.to_string(), "N/A".to_owned()]]);
    let found =
        points(Nvbandwidth, &json(json!([{"name": name, "status": "Passed", "bandwidth_matrix": rows.concat()}])));
    assert_eq!(found, points(Nvbandwidth, &format!("Running {name}.\n{}", text.concat())));
    assert_eq!(found[5], format!("GPU 1 to GPU 0 {name}_total = 50"));
}

#[test]
fn a_zero_is_a_copy_that_was_not_made() {
    assert_eq!(points(Nvbandwidth, &TEXT.replace("N/A", "0.00")), points(Nvbandwidth, TEXT));
    assert_eq!(points(Nvbandwidth, &JSON.replace("N/A", "0")), points(Nvbandwidth, TEXT));
}

#[test]
fn data_that_a_copy_changed_is_a_wrong_result_of_its_test() {
    let complaint = " Invalid value when checking the pattern at 0x10\n Current offset : 8\n";
    let assertion = "ASSERT in expression h_errorFlag == 0 in check() : memcpy.cpp:1";
    let running = format!("{TEXT}Error: an earlier fault\nRunning device_local_copy.\n");
    let cases = json!([{"name": "a_b", "status": "Error"}, {"name": "device_local_copy", "status": "Running"}]);
    for text in [
        format!("{running}{complaint}{assertion}\n"),
        format!("{running}{complaint}"),
        format!("{running}{assertion}\n"),
        format!("{complaint}{}", json(cases.clone())),
        json!({"nvbandwidth": {"error": assertion, "testcases": cases}}).to_string(),
    ] {
        let measured = read_as(Nvbandwidth, &text);
        let names: Vec<&str> = wrong(&measured).iter().map(|answer| answer.name.split(' ').next().unwrap()).collect();
        assert_eq!(names, ["device_local_copy"], "{text}");
    }
    let on_two_hosts = details(Nvbandwidth, &format!("{PAIRS}{complaint}"));
    assert_eq!(on_two_hosts, ["the data that arrived differs from the data that was sent; the job spans 2 hosts"]);
    assert_eq!(read_as(Nvbandwidth, &format!("{running}ASSERT in expression size > 0\n")).answers, []);
}

#[test]
fn output_of_waived_cases_alone_says_so_with_the_tools_reason() {
    let usual = "those between GPUs need two or more with peer access";
    for (text, reason) in [
        ("Waived: \n".to_owned(), usual),
        ("0: Waiving testcase a_b.\n".to_owned(), usual),
        ("Waived a_b: no multicast\n".to_owned(), "no multicast"),
        ("Running a_b.\nSkipping a_b: no such buffer\n".to_owned(), "no such buffer"),
        (JSON.replace("Passed", "Waived"), usual),
        (json(json!([{"name": "a_b", "status": "Waived", "waiver_reason": "no multicast"}])), "no multicast"),
    ] {
        let message = format!("every test case was waived, so nothing was measured: {reason}. Choose others with -t.");
        assert_eq!(read_as(Nvbandwidth, &text).problem, Some(Problem::new(Cause::NotMeasured, message)));
    }
}

#[test]
fn the_gpus_are_counted_and_named_from_their_list_or_counted_from_the_matrices() {
    let described = |text: &str| {
        let Execution { ranks, hosts, gpu_model, .. } = read_as(Nvbandwidth, text).execution.unwrap();
        (ranks, hosts, gpu_model)
    };
    let model = Some("Example GPU".into());
    assert_eq!(described(PAIRS), (Some(2), Some(2), model.clone()));
    assert_eq!(described(&format!("Device 2: Example GPU (00000000:3b:00)\n{TEXT}")), (Some(3), None, model.clone()));
    let listed =
        JSON.replace("\"testcases", "\"GPU Device list\": [\"2: Example GPU (00000000:3b:00): (a)\"], \"testcases");
    assert_eq!(described(&listed), (Some(3), None, model));
    assert_eq!(described(JSON), (Some(2), None, None));
}
