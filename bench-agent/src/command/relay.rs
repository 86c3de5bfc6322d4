//! Stands in for ssh. mpirun calls the agent with a host and a shell command, and that hands both to the step.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::IpAddr,
    os::unix::net::{UnixListener, UnixStream},
    path::PathBuf,
};

use anyhow::Context;

pub const SUBCOMMAND: &str = "relay";
const SOCKET_VARIABLE: &str = "ASSAY_RELAY";

/// What mpirun runs. Like ssh, it stays for as long as the job does.
pub fn call(host: IpAddr, words: &[String]) -> anyhow::Result<()> {
    let socket = env::var_os(SOCKET_VARIABLE).context("only a step's mpirun calls this")?;
    let mut step = UnixStream::connect(socket).context("cannot reach the step")?;
    writeln!(step, "{}", serde_json::to_string(&(host, words.join(" ")))?)?;
    Ok(step.read_to_end(&mut Vec::new()).map(drop)?)
}

/// The step's end. It is a file in the pod, which no other pod can reach.
pub struct Relay {
    path: PathBuf,
    listener: UnixListener,
    callers: Vec<UnixStream>,
}

impl Relay {
    pub fn open() -> io::Result<Self> {
        let path = env::temp_dir().join("gpu-assay-relay");
        fs::remove_file(&path).ok();
        let listener = UnixListener::bind(&path)?;
        listener.set_nonblocking(true)?;
        Ok(Self { path, listener, callers: Vec::new() })
    }

    /// What mpirun needs in its environment.
    pub fn variable(&self) -> (String, String) {
        (SOCKET_VARIABLE.to_owned(), self.path.display().to_string())
    }

    /// A host and its shell command, if one is waiting.
    pub fn next_call(&mut self) -> Option<(IpAddr, String)> {
        let (caller, _) = self.listener.accept().ok()?;
        let line = BufReader::new(&caller).lines().next();
        self.callers.push(caller);
        serde_json::from_str(&line?.ok()?).ok()
    }
}
