use super::*;

const CHECK: &str = "check node -f run.yaml --history history";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("run.yaml", manifest(AT_LEAST_90)).write("node", sweep(1.0));
    folder
}

#[test]
fn each_check_is_appended_and_shown_against_the_last() {
    let folder = folder();
    folder.run(CHECK).expect(0, "Pass");
    let first = folder.read("history");
    folder.write("node", sweep(0.95)).run(CHECK).expect(0, "nccl busBandwidth all_reduce -5.0% 100 GB/s 95 GB/s");
    let second: Value = serde_json::from_str(folder.read("history").strip_prefix(&first).unwrap()).unwrap();
    assert_eq!([&second["kind"], &second["name"], &second["verdict"]], ["HistoryEntry", "node", "Pass"]);
}

#[test]
fn a_torn_or_newer_line_is_kept_and_spoils_no_other() {
    let folder = folder();
    folder.run(CHECK);
    let entry = folder.read("history");
    let before = format!("{}{}", entry.replace("\"formatVersion\":1", "\"formatVersion\":9"), &entry[..40]);
    folder.write("history", &before).run(CHECK).expect(0, "left as they are: 2, from line 1");
    assert!(folder.read("history").starts_with(&format!("{before}\n{{")));
    folder.run(CHECK).expect(0, "Since the last check");
}

#[test]
fn a_file_that_is_no_history_is_left_alone() {
    let folder = folder();
    let results: Value = folder.run("check node -o json").json();
    for content in [sweep(1.0), results.to_string(), "{\n  \"formatVersion\": 1\n}".to_owned(), "{\0\"\0".to_owned()] {
        folder.write("history", &content).run(CHECK).expect(2, "error: the history history");
        assert_eq!(folder.read("history"), content);
    }
}

#[test]
fn checks_at_the_same_time_lose_no_entry() {
    let folder = folder();
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| folder.run(CHECK).expect(0, "Pass")))));
    assert_eq!(folder.read("history").lines().filter(|line| serde_json::from_str::<Value>(line).is_ok()).count(), 4);
}
