use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use super::*;

const LONG_ENOUGH: Duration = Duration::from_mins(2);
const PRINT: &str = r#"echo '{"metrics": {"rate": 5}}'"#;

fn command(args: &[&str], env: Value) -> Command {
    let metrics = json!([{"name": "rate", "better": "Higher"}]);
    serde_json::from_value(json!({"image": "i", "args": args, "format": "Json", "metrics": metrics, "env": env}))
        .unwrap()
}

fn shell(script: &str) -> Measured {
    run(&command(&["sh", "-c", script], json!([])), LONG_ENOUGH)
}

fn rate(measured: &Measured) -> f64 {
    measured.series[0].points[0].samples[0].get()
}

fn is_running(pid: &str) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.starts_with(b"sleep"))
}

#[test]
fn a_healthy_program_gives_its_numbers_and_no_tail() {
    let measured = shell(&format!("echo warning >&2; {PRINT}"));
    assert_eq!((rate(&measured), &measured.problem), (5.0, &None));
    assert_eq!(measured.execution.map(|run| (run.exit_code, run.output_tail)), Some((Some(0), None)));
}

#[test]
fn a_failure_does_not_hide_what_was_printed() {
    for (end, cause, code, message) in [
        ("exit 3", Cause::CommandFailed, 3, "sh exited with 3: out of luck"),
        ("kill -KILL $$", Cause::BenchmarkCrashed, 137, "sh was ended by SIGKILL: out of luck"),
    ] {
        let measured = shell(&format!("{PRINT}; echo out of luck >&2; {end}"));
        assert_eq!((rate(&measured), measured.problem), (5.0, Some(Problem::new(cause, message))));
        let execution = measured.execution.unwrap();
        assert_eq!(execution.exit_code, Some(code));
        assert_eq!(execution.output_tail.unwrap(), "{\"metrics\": {\"rate\": 5}}\nout of luck");
    }
}

#[test]
fn a_missing_program_and_a_silent_one_are_problems() {
    let missing = run(&command(&["/no/such/program"], json!([])), LONG_ENOUGH).problem.unwrap();
    assert!(missing.message.starts_with("/no/such/program could not be run"), "{missing}");
    assert_eq!(shell("true").problem.unwrap().cause, Cause::UnreadableOutput);
}

#[test]
fn nothing_outlives_a_timeout_or_an_exit() {
    for (end, timeout, cause) in
        [("wait", Duration::from_secs(3), Cause::BenchmarkTimedOut), ("exit 1", LONG_ENOUGH, Cause::CommandFailed)]
    {
        // One child drops the mark and one leaves the group; neither heeds SIGTERM.
        let script = format!("trap '' TERM; env -i sleep 600 & echo $!; setsid sleep 600 & echo $!; {end}");
        let measured = run(&command(&["sh", "-c", &script], json!([])), timeout);
        assert_eq!(measured.problem.unwrap().cause, cause);
        let tail = measured.execution.unwrap().output_tail.unwrap();
        assert_eq!(tail.lines().map(is_running).collect::<Vec<bool>>(), [false, false]);
    }
}

#[test]
fn output_is_bounded() {
    let mut endless = tokio::process::Command::new("yes");
    endless.arg("flood");
    let finished = process::supervise(endless, LONG_ENOUGH, 1000, &Notify::new()).unwrap();
    assert!(matches!(finished.end, End::Flooded) && finished.stdout.len() == 1001);

    let measured = shell(&format!("yes noise | head -c 3000000 >&2; {PRINT}; exit 1"));
    assert!(measured.execution.unwrap().output_tail.unwrap().starts_with("{\"metrics\""));
}

#[test]
fn variables_are_literal_and_the_plan_is_not_passed_on() {
    let script = format!("test \"$A\" = '$(B) *' && test -z \"${PLAN_VARIABLE}\" && {PRINT}");
    let with_plan = command(&["sh", "-c", &script], json!([{"name": "A", "value": "$(B) *"}]));
    if std::env::var_os(PLAN_VARIABLE).is_some() {
        return assert_eq!(run(&with_plan, LONG_ENOUGH).problem, None);
    }
    // Setting a variable in a process with threads is unsound, so the test runs itself again with it.
    let name = std::thread::current().name().unwrap().to_owned();
    let mut again = std::process::Command::new(std::env::current_exe().unwrap());
    let output = again.args(["--exact", &name]).env(PLAN_VARIABLE, "{}").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

#[test]
fn the_program_is_looked_for_on_the_path_that_the_command_sets() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/bin/sh", folder.path().join("own-shell")).unwrap();
    let with_path = command(&["own-shell", "-c", PRINT], json!([{"name": "PATH", "value": folder.path()}]));
    assert_eq!(rate(&run(&with_path, LONG_ENOUGH)), 5.0);
}

#[test]
fn a_long_sweep_is_thinned_to_what_a_report_holds() {
    let script = "echo '# size count type time algbw busbw'; seq -f '%g 1 int8 1.00 1.00 1.00' 2000; \
        echo '# Out of bounds values : 0 OK'; echo '# Avg bus bandwidth : 1'";
    let sweep = Command { format: Format::NcclTests, ..command(&["sh", "-c", script], json!([])) };
    let measured = run(&sweep, LONG_ENOUGH);
    assert_eq!((measured.series[0].points.len(), measured.problem), (1024, None));
}

#[test]
fn nvbandwidth_has_no_ranks_in_a_report() {
    let args = ["printf", "0 1\n0 1.00 1.00\nSUM a_b 2.00\n"];
    let measured = run(&Command { format: Format::Nvbandwidth, ..command(&args, json!([])) }, LONG_ENOUGH);
    assert_eq!((measured.series.len(), measured.execution.unwrap().ranks), (2, None));
}

#[test]
fn secret_values_never_reach_the_result() {
    let env = json!([{"name": "TOKEN", "secretKeyRef": {"name": "s", "key": "k"}}]);
    let run = |script: &str, value: Option<&str>| {
        let command = command(&["sh", "-c", script], env.clone());
        run_with(&command, &Invocation::of(&command), LONG_ENOUGH, &Notify::new(), |_| value.map(OsString::from))
    };
    for value in ["hunter2", "hunter2-hunter2\nhunter2\"", &"hunter2".repeat(1000)] {
        for script in [r#"echo "$TOKEN"; echo "$TOKEN" >&2; exit 1"#, r#"echo "{\"metrics\": {\"rate\": \"$TOKEN\"}}""#]
        {
            let shown = format!("{:?}", run(script, Some(value)));
            assert!(shown.contains("[secret]") && !shown.contains("unter"), "{shown}");
        }
    }
    assert_eq!(rate(&run(PRINT, Some("5"))), 5.0);
    assert!(run(PRINT, None).problem.unwrap().message.contains("TOKEN is not set"));
}

#[test]
fn an_error_that_a_reader_quotes_holds_no_secret() {
    let env = json!([{"name": "TOKEN", "secretKeyRef": {"name": "s", "key": "k"}}]);
    let script = ["sh", "-c", r#"echo "Error: bad token $TOKEN"; exit 1"#];
    for format in Format::ALL.iter().copied() {
        let tool = Command { format, ..command(&script, env.clone()) };
        let measured = run_with(&tool, &Invocation::of(&tool), LONG_ENOUGH, &Notify::new(), |_| Some("hunter2".into()));
        assert!(!format!("{measured:?}").contains("hunter2"), "{format:?}: {measured:?}");
    }
}

#[test]
fn the_last_words_of_a_failed_check_hold_no_secret() {
    let env = json!([{"name": "TOKEN", "secretKeyRef": {"name": "s", "key": "k"}}]);
    let check = Command { format: Format::ExitCode, ..command(&["sh", "-c", "echo bad $TOKEN; exit 2"], env) };
    let measured = run_with(&check, &Invocation::of(&check), LONG_ENOUGH, &Notify::new(), |_| Some("hunter2".into()));
    assert_eq!((&*measured.faults[0].message, measured.problem), ("the program exited with 2: bad [secret]", None));
}

#[test]
fn install_copies_the_binary_for_anyone_to_run() {
    let dir = tempfile::tempdir().unwrap();
    install(dir.path()).and_then(|()| install(dir.path())).unwrap();
    let copy = fs::metadata(dir.path().join("bench-agent")).unwrap();
    let size = fs::metadata(std::env::current_exe().unwrap()).unwrap().len();
    assert_eq!(
        (copy.len(), copy.permissions().mode() & 0o777, dir.path().read_dir().unwrap().count()),
        (size, 0o755, 1)
    );
    assert!(install(&dir.path().join("absent")).unwrap_err().to_string().contains("absent/bench-agent"));
}
