use super::*;

const WOBBLE: [f64; 6] = [1.0, 1.001, 0.999, 1.002, 0.998, 1.0005];

/// The flags for six repeats of each side, with the candidate at this share of the reference's speed.
fn sides(folder: &Folder, speed: f64) -> String {
    let (reference, candidate) =
        (folder.sweeps("a", &WOBBLE), folder.sweeps("b", &WOBBLE.map(|wobble| speed * (2.0001 - wobble))));
    format!("--reference {reference} --candidate {candidate}")
}

#[test]
fn a_regression_leads_the_table_and_every_key_is_in_the_json() {
    let folder = Folder::new();
    folder.run(&format!("compare {}", sides(&folder, 1.0))).expect(0, "no regression; keys compared: 6");
    let line = format!("compare {}", sides(&folder, 0.9));
    folder.run(&line).expect(1, "Changes: KEY CHANGE 95% INTERVAL THRESHOLD BEFORE AFTER FINDING nccl-tests busBandwidth all_reduce float out of place at 256 MiB -10.0% -10.3% to -9.7% 6%");
    let json = folder.run(&format!("{line} -o json")).json();
    assert_eq!(json["nodes"][0]["changes"]["series"][1]["keys"][2]["finding"], "Regressed");
    folder.write("run.yaml", manifest("compare: {candidate: {}, skip: [{minSize: 300000000}]}"));
    folder.run(&format!("{line} -f run.yaml")).expect(1, "2 of 2 keys regressed");
}

#[test]
fn broken_evidence_gives_no_verdict() {
    let folder = Folder::new();
    let all = sides(&folder, 0.5);
    folder.write("copy", folder.read("a1").replace('\n', "\r\n"));
    for (files, words) in [
        ("a1 a2 --candidate b1 b2", "TooFewRepeats"),
        ("a1 a2 a3 --candidate b1 b2 b3 b4", "UnequalRepeats"),
        ("a1 a2 a3 --candidate a3 a2 a1", "IdenticalSides"),
        ("a1 a2 a3 --candidate b1 b2 copy", "IdenticalSides"),
        ("a1 a2 copy --candidate b1 b2 b3", "a copy is not a repeat"),
        ("a1 a2 a3 --candidate b1 b2 absent", "absent: No such file"),
    ] {
        folder.run(&format!("compare --reference {files}")).expect(2, words);
    }
    let whole = folder.read("b6");
    folder.write("b6", &whole[..whole.len() - 60]).run(&format!("compare {all}")).expect(2, "b6: line 7");
    folder.write("b6", whole.replace("0 OK", "1 FAILED")).run(&format!("compare {all}")).expect(1, "candidate 6 (b6)");
}

#[test]
fn gpus_that_the_reference_lacked_do_not_fail_the_candidate() {
    let folder = Folder::new();
    folder.write("run.yaml", manifest("gpus: {expected: 8}"));
    folder.run(&format!("compare {} -f run.yaml", sides(&folder, 1.0))).expect(2, "(TooFewGpus)").expect(2, "a1: ");
}

#[test]
fn plain_metrics_may_repeat_a_value_but_not_be_all_alike() {
    let folder = Folder::new();
    let compare = |candidate: [f64; 3]| {
        for (name, value) in ["a1", "a2", "a3", "b1", "b2", "b3"].into_iter().zip([[2.0; 3], candidate].concat()) {
            folder.write(name, format!("{{\"metrics\": {{\"step\": {value}}}}}"));
        }
        folder.write("run.yaml", manifest(PLAIN)).run("compare -f run.yaml --reference a1 a2 a3 --candidate b1 b2 b3")
    };
    compare([3.0; 3]).expect(1, "train step: 3 s against 2 s");
    compare([2.0, 2.001, 2.0]).expect(0, "no regression");
    compare([2.0; 3]).expect(2, "IdenticalSides");
}

#[test]
fn a_saved_calibration_tightens_the_gate() {
    let folder = Folder::new();
    let line = format!("compare {}", sides(&folder, 0.95));
    folder.run(&line).expect(0, "Pass");
    folder.write("run.yaml", manifest("compare: {candidate: {}, calibration: {run: control}}"));
    folder.run(&format!("{line} -f run.yaml")).expect(2, "give it with --calibration");
    let table = folder
        .run("calibrate a1 a2 a3 a4 a5")
        .expect(0, "nccl-tests busBandwidth all_reduce - - 3% 2 x Example GPU")
        .out;
    let saved = folder.run("calibrate a1 a2 a3 a4 a5 a6 -o json").out;
    let failed = folder.run("calibrate a1 a2 a3 a4 -o json").expect(2, "needs 5 files").out;
    for (content, code, words) in [
        (saved.clone(), 1, "threshold 3%"),
        (saved.replace("Example GPU", "Other"), 2, "was not made on 2 x Example GPU"),
        (saved.replace("\"formatVersion\": 1", "\"formatVersion\": 2"), 2, "format version 2"),
        (table, 2, "save it with calibrate -o json"),
        (failed, 2, "it holds no thresholds"),
    ] {
        folder.write("saved", content).run(&format!("{line} --calibration saved")).expect(code, words);
    }
}

#[test]
fn repeats_that_disagree_give_no_calibration() {
    let folder = Folder::new();
    let ran = folder
        .run(&format!("calibrate -o json {}", folder.sweeps("a", &[1.0, 0.7, 0.8, 1.1, 0.95, 0.6])))
        .expect(2, "TooNoisy");
    assert_eq!(ran.json().get("calibration"), None);
}

#[test]
fn reports_that_lack_what_the_manifest_asks_for_are_not_compared() {
    let folder = Folder::new();
    for (name, second) in ["a1", "a2", "a3", "b1", "b2", "b3"].into_iter().zip(1..) {
        folder.write(name, check::report("Valid").to_string().replace("00Z", &format!("0{second}Z")));
    }
    let line = "compare --reference a1 a2 a3 --candidate b1 b2 b3";
    folder.run(line).expect(0, "no regression");
    folder
        .write("run.yaml", manifest("suite: Quick"))
        .run(&format!("{line} -f run.yaml"))
        .expect(2, "a1: the report lacks");
}

#[test]
fn thresholds_beside_a_verdict_that_is_no_pass_are_refused() {
    let folder = Folder::new();
    let line = format!("compare {} --calibration saved", sides(&folder, 1.0));
    let mut saved = folder.run("calibrate a1 a2 a3 a4 a5 a6 -o json").json();
    saved["verdict"] = "NoVerdict".into();
    folder.write("saved", saved.to_string()).run(&line).expect(2, "only a control that passed");
}
