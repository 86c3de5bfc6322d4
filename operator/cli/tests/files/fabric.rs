use std::{env, fs, path::PathBuf};

use super::*;

const HOSTS: [&str; 7] = ["gpu-1", "gpu-10", "gpu-2", "gpu-3", "gpu-4", "gpu-5", "gpu-6"];

fn log([a, b]: [&str; 2], speed: f64) -> String {
    sweep(speed).replacen("on host", &format!("on {a}"), 1).replacen("on host", &format!("on {b}"), 1)
}

/// Judges a log of every pair, which `content` may give in place of a healthy one.
fn judged(folder: &Folder, flags: &str, content: impl Fn([&str; 2]) -> Option<String>) -> Ran {
    let pairs = (0..HOSTS.len()).flat_map(|a| (0..a).map(move |b| [HOSTS[b], HOSTS[a]]));
    let names = pairs.map(|pair| {
        let name = format!("nccl-{}-{}.log", pair[0], pair[1]);
        folder.write(&name, content(pair).unwrap_or_else(|| log(pair, 1.0)));
        name
    });
    folder.run(&format!("fabric {flags} {}", names.collect::<Vec<String>>().join(" ")))
}

/// The exit status, the findings and the nodes that failed.
fn summary(ran: &Ran) -> String {
    let json = ran.json();
    let findings = json["findings"].as_array().unwrap().iter().map(|it| format!(" {}{}", it["kind"], it["nodes"]));
    let failed = json["nodes"].as_array().unwrap().iter().filter(|node| node["verdict"] == "Fail");
    let words = findings.chain(failed.map(|node| format!(" !{}", node["name"])));
    format!("{}{}", ran.code, words.collect::<String>()).replace('"', "")
}

fn found(content: impl Fn([&str; 2]) -> Option<String>) -> String {
    summary(&judged(&Folder::new(), "-o json", content))
}

#[test]
fn a_launch_that_was_slow_failed_or_hung_is_evidence() {
    assert_eq!(found(|_| None), "0");
    let hung = |pair: [&str; 2]| log(pair, 1.0).lines().take(5).collect::<Vec<&str>>().join("\n");
    let wrong = |pair: [&str; 2]| log(pair, 1.0).replace("0 OK", "3 FAILED");
    let bad: [fn([&str; 2]) -> String; 5] =
        [|pair| log(pair, 0.6), hung, wrong, |_| "srun: error: task 0: Exited".to_owned(), |_| String::new()];
    for bad in bad {
        assert_eq!(found(|pair| pair.contains(&"gpu-10").then(|| bad(pair))), "1 Node[gpu-10] !gpu-10");
        assert_eq!(found(|pair| (pair == ["gpu-1", "gpu-10"]).then(|| bad(pair))), "1 Pair[gpu-1,gpu-10]");
    }
    assert_eq!(found(|_| Some(String::new())), "2");
}

#[test]
fn a_file_of_errors_beside_a_log_is_no_launch_of_its_own() {
    let folder = Folder::new();
    let with_empty = |extension: &str| {
        let names = HOSTS[1..].iter().map(|host| format!("nccl-gpu-1-{host}.{extension}"));
        let names = names.inspect(|name| _ = folder.write(name, "")).collect::<Vec<String>>().join(" ");
        judged(&folder, &names, |_| None).code
    };
    assert_eq!([with_empty("err"), with_empty("retry.err")], [0, 1]);
}

#[test]
fn a_cut_fails_no_node_even_where_one_test_crosses_it() {
    let crosses = |pair: [&str; 2]| (pair[0] < "gpu-3") != (pair[1] < "gpu-3");
    assert_eq!(found(|pair| crosses(pair).then(|| log(pair, 0.2))), "1 Cut[gpu-1,gpu-10,gpu-2]");
    assert_eq!(
        found(|pair| (crosses(pair) && pair != ["gpu-2", "gpu-6"]).then(|| log(pair, 0.2))),
        "1 Cut[gpu-1,gpu-10,gpu-2]"
    );

    let folder = Folder::new();
    for format in ["table", "markdown", "junit", "html"] {
        judged(&folder, &format!("-o {format}"), |pair| crosses(pair).then(|| log(pair, 0.2)))
            .expect(1, "No node is at fault");
    }
    let page = judged(&folder, "-o html", |pair| crosses(pair).then(|| log(pair, 0.2))).out;
    let labels = page.split("text-anchor=\"end\"").skip(1).filter_map(|rest| rest.split(['>', '<']).nth(1));
    assert_eq!(Vec::from_iter(labels), ["gpu-3", "gpu-4", "gpu-5", "gpu-6", "gpu-1", "gpu-10", "gpu-2"]);
    judged(&folder, "--max-deviation 85%", |pair| crosses(pair).then(|| log(pair, 0.2))).expect(0, "7 of 7");
}

#[test]
fn logs_of_different_shapes_are_never_compared() {
    for (old, new) in [
        ("all_reduce_perf", "alltoall_perf"),
        ("Example GPU", "Older GPU"),
        ("1073741824 268435456", "2147483648 536870912"),
    ] {
        let folder = Folder::new();
        let ran = judged(&folder, "-o json", |pair| pair.contains(&"gpu-2").then(|| log(pair, 0.3).replace(old, new)));
        assert!(ran.json()["findings"].as_array().unwrap().is_empty(), "{new}: {}", ran.out);
    }
}

#[test]
fn few_logs_say_what_to_run_next_and_files_that_are_no_test_never_pass() {
    let folder = Folder::new();
    for (name, pair, speed) in [("1", ["a", "b"], 0.5), ("2", ["c", "d"], 1.0), ("3", ["e", "f"], 1.0)] {
        folder.write(name, log(pair, speed));
    }
    assert_eq!(summary(&folder.run("fabric -o json 1 2 3")), "1 Ambiguous[a,b]");
    folder.run("fabric 1 2 3").expect(1, "Pairs to run next:");
    folder.run("fabric 2 3").expect(0, "4 of 4");
    folder.run("fabric 2").expect(2, "nothing to compare");
    folder.run("fabric 2 --min-bandwidth 90GB/s").expect(0, "2 of 2");
    folder.run("fabric 2 --min-bandwidth 90us").expect(2, "a unit such as GB/s");
    folder.run("fabric 2 absent").expect(2, "absent: No such file");
    folder.write("notes", "hello").run("fabric 2 3 notes").expect(2, "does not say which two hosts");
    folder.write("one", sweep(1.0)).run("fabric 2 3 one").expect(2, "one names 1 hosts");
}

#[test]
#[ignore = "needs the recorded pairs beside the folder that ASSAY_TOOL_OUTPUT names"]
fn recorded_clusters_get_their_known_answers() {
    let pairs = PathBuf::from(env::var_os("ASSAY_TOOL_OUTPUT").unwrap()).join("../pairs");
    let cut = "1 Cut[cnode4-009,cnode4-011,cnode4-012]";
    let all = ["healthy-8-gpus", "healthy-1-gpu", "two-classes-4-gpus", "cut-8-gpus"];
    for (sets, answer) in [(&all[..1], "0"), (&all[1..2], "0"), (&all[2..3], "0"), (&all[3..], cut), (&all[..], cut)] {
        let files = sets.iter().flat_map(|set| fs::read_dir(pairs.join(set)).unwrap());
        let files = files.map(|file| file.unwrap().path().display().to_string());
        let words: Vec<String> = ["fabric", "-ojson"].map(str::to_owned).into_iter().chain(files).collect();
        let ran = Folder::new()
            .run_program(env!("CARGO_BIN_EXE_kubectl-assay"), &Vec::from_iter(words.iter().map(|it| &**it)));
        assert_eq!(summary(&ran), answer, "{sets:?}");
    }
}
