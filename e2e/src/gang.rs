//! A group of agents on loopback, with this process in the place of the operator and the kubelets.

use std::{
    fs,
    net::Ipv4Addr,
    path::PathBuf,
    process::{Command, Stdio},
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

use anyhow::{Context, Result};
use assay_crds::benchmark_report::Step;
use assay_report::{
    Problem,
    plan::Plan,
    roster::{self, Member, Roster},
    transport,
};
use tempfile::TempDir;

use crate::{Background, Run, binary};

pub struct Gang {
    folder: TempDir,
    pub members: Vec<Member>,
}

impl Gang {
    /// The members are `node-0` and so on, each at an address that no other test has.
    pub fn enrol(size: u8) -> Result<Self> {
        static GANGS: AtomicU8 = AtomicU8::new(0);
        let network = [127, (std::process::id() % 250) as u8 + 1, GANGS.fetch_add(1, Relaxed)];
        let mut gang = Self { folder: tempfile::tempdir()?, members: Vec::new() };
        for place in 0..size {
            let folder = gang.folder(place.into());
            fs::create_dir(&folder)?;
            Command::new(binary("bench-agent")?)
                .arg("enrol")
                .arg(&folder)
                .arg("--termination-log")
                .arg(folder.join("key"))
                .run()?;
            let address = Ipv4Addr::new(network[0], network[1], network[2], place + 1).into();
            gang.members.push(Member {
                node: format!("node-{place}").into(),
                address,
                key: fs::read_to_string(folder.join("key"))?,
            });
        }
        Ok(gang)
    }

    /// A member's own. It is also its `TMPDIR`, and libraries are looked for in it.
    pub fn folder(&self, place: usize) -> PathBuf {
        self.folder.path().join(place.to_string())
    }

    /// Starts a member's first step.
    pub fn start(&self, place: usize, plan: &Plan) -> Result<Background> {
        let folder = self.folder(place);
        let mut step = Command::new(binary("bench-agent")?);
        step.args(["step", "--first", "--termination-log"]).arg(folder.join("end")).env_clear();
        step.envs(["TMPDIR", "LD_LIBRARY_PATH", roster::KEY_FOLDER_VARIABLE].map(|name| (name, &folder)));
        step.env(roster::ADDRESS_VARIABLE, self.members[place].address.to_string());
        step.env(roster::ROSTER_VARIABLE, folder.join("roster"))
            .env(transport::PLAN_VARIABLE, transport::encode_plan(plan)?);
        step.stdin(Stdio::null())
            .stdout(fs::File::create(folder.join("log"))?)
            .stderr(fs::File::create(folder.join("errors"))?);
        Ok(Background(step.spawn()?))
    }

    /// Gives one member a roster.
    pub fn introduce(&self, place: usize, members: &[Member]) -> Result<()> {
        let roster = Roster { at: jiff::Timestamp::now(), members: members.to_vec(), admitted: Vec::new() };
        Ok(fs::write(self.folder(place).join("roster"), serde_json::to_vec(&roster)?)?)
    }

    pub fn start_all(&self, plan: &Plan) -> Result<Vec<Background>> {
        let start = |place| self.introduce(place, &self.members).and_then(|()| self.start(place, plan));
        (0..self.members.len()).map(start).collect()
    }

    /// What a member has printed beside its report.
    pub fn errors(&self, place: usize) -> String {
        fs::read_to_string(self.folder(place).join("errors")).unwrap_or_default()
    }

    /// Waits for a member's step, and gives its report or why its group broke up.
    pub fn end(&self, place: usize, step: &mut Background) -> Result<Result<Step, Problem>> {
        let code = step.0.wait()?.code().unwrap_or_default();
        let message = fs::read_to_string(self.folder(place).join("end")).with_context(|| self.errors(place))?;
        if let Some(problem) = roster::break_up(code, &message) {
            return Ok(Err(problem));
        }
        let report = transport::open(&fs::read(self.folder(place).join("log"))?, &message)?;
        Ok(Ok(Step { image: "image".into(), image_id: "image".into(), report }))
    }

    /// The group's step as the operator makes it, or why the leader says that the group broke up.
    pub fn merge(&self, mut steps: Vec<Background>) -> Result<Result<Step, Problem>> {
        let mut group =
            self.end(0, &mut steps[0])?.map(|step| assay_verdict::group::begin(&self.members[0].node, step));
        for (place, step) in steps.iter_mut().enumerate().skip(1) {
            let own = self.end(place, step)?;
            group = group.and_then(|mut group| {
                assay_verdict::group::add(&mut group, &self.members[place].node, own?);
                Ok(group)
            });
        }
        Ok(group)
    }
}
