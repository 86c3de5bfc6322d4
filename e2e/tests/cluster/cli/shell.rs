//! A user's shell.

use std::{
    fs,
    io::{BufRead, BufReader, Read},
    process::{Command, Stdio},
};

use anyhow::{Context, Result};
use assay_e2e::{Test, binary, runs::manifest};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;

/// kubectl, with the plugin and its completion on the path, and a folder to work in.
pub struct Shell<'a> {
    test: &'a Test,
    pub folder: TempDir,
}

impl<'a> Shell<'a> {
    pub fn new(test: &'a Test) -> Result<Self> {
        let folder = TempDir::new()?;
        for name in ["kubectl-assay", "kubectl_complete-assay"] {
            std::os::unix::fs::symlink(binary("kubectl-assay")?, folder.path().join(name))?;
        }
        Ok(Self { test, folder })
    }

    pub fn write(&self, name: &str, spec: Value) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), manifest(name, spec))?)
    }

    pub fn write_file(&self, name: &str, manifest: &Value) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), manifest.to_string())?)
    }

    /// What a command prints under `-o json`.
    pub fn json(&self, code: i32, line: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.expect(code, &format!("{line} -o json"))?[0])?)
    }

    /// `NAMESPACE` in `line` stands for the test's.
    pub fn kubectl(&self, line: &str) -> Command {
        let mut command = self.test.cluster.command("kubectl");
        let own = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| Some(path?.to_owned()));
        let mut path = own.or_else(|| std::env::var_os("PATH")).unwrap_or_default();
        path.extend([":".as_ref(), self.folder.path().as_os_str()]);
        command.args(line.replace("NAMESPACE", &self.test.namespace).split(' ')).env("PATH", path);
        command.current_dir(&self.folder);
        command
    }

    /// Standard output and standard error, of a command that must exit with `code`.
    pub fn expect(&self, code: i32, line: &str) -> Result<[String; 2]> {
        let output = self.kubectl(line).output()?;
        let printed = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(output.status.code(), Some(code), "{line}:\n{}", printed.concat());
        Ok(printed)
    }

    /// Starts a run, interrupts it once it shows progress, and gives all that it said.
    pub fn interrupt(&self, line: &str, signal: Signal) -> Result<String> {
        let mut child = self.kubectl(line).stderr(Stdio::piped()).spawn()?;
        let mut stderr = BufReader::new(child.stderr.take().context("no stderr")?);
        let mut said = String::new();
        while !said.contains("nodes done") && stderr.read_line(&mut said)? > 0 {}
        kill(Pid::from_raw(child.id().cast_signed()), signal)?;
        stderr.read_to_string(&mut said)?;
        assert_eq!(child.wait()?.code(), Some(2), "{said}");
        Ok(said)
    }
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{words:?} is not in:\n{text}");
}
