//! Has NCCL say which transport it took. No call tells, so its log goes to files, and stays out of the pod's.

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read},
    path::PathBuf,
};

use assay_report::{Measured, Text, plan::Network, readers::nccl_transport};

/// Of each process's log, which tells of connections as they are made.
const READ_BYTES: u64 = 16 << 20;

/// The logs of one benchmark. They are removed when it is dropped.
pub struct NcclLog(PathBuf);

impl NcclLog {
    pub fn new() -> io::Result<Self> {
        let folder = env::temp_dir().join(format!("gpu-assay-nccl-{}", std::process::id()));
        fs::create_dir_all(&folder).map(|()| Self(folder))
    }

    /// What NCCL must be given, whatever else is set. With `NCCL_NET`, falling back to TCP is an error.
    pub fn variables(&self, network: Option<&Network>) -> Vec<(String, String)> {
        let file = self.0.join("%p.log").display().to_string();
        let logging = [("NCCL_DEBUG", "INFO"), ("NCCL_DEBUG_SUBSYS", "INIT,NET"), ("NCCL_DEBUG_FILE", &file)];
        let transport = network.map(|network| ("NCCL_NET", &*network.transport));
        logging.into_iter().chain(transport).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// NCCL prefers any interface whose name starts with `ib`, and the members know each other by another.
    pub fn interface_variable(interface: &str) -> (String, String) {
        ("NCCL_SOCKET_IFNAME".to_owned(), format!("={interface}"))
    }

    pub fn worker_variables(&self, network: Option<&Network>, interface: &str) -> Vec<(String, String)> {
        let interface = Some(Self::interface_variable(interface)).filter(|(name, _)| env::var_os(name).is_none());
        interface.into_iter().chain(self.variables(network)).collect()
    }

    /// Adds the transports, and to a problem NCCL's first warning, which is where it explains its errors.
    pub fn add_to(&self, measured: &mut Measured, secrets: &crate::command::Secrets) {
        let files =
            fs::read_dir(&self.0).into_iter().flatten().flatten().flat_map(|entry| fs::File::open(entry.path()));
        let mut warning = None;
        for line in files.flat_map(|file| BufReader::new(file.take(READ_BYTES)).split(b'\n').map_while(Result::ok)) {
            let line = String::from_utf8_lossy(&line);
            measured.execution.get_or_insert_default().add_transports(nccl_transport(&line));
            warning = warning.or_else(|| Some(Text::<256>::from(secrets.hide(line.split_once("NCCL WARN ")?.1))));
        }
        if let Some((problem, warning)) = measured.problem.as_mut().zip(warning) {
            problem.message = format!("{}. NCCL warned: {warning}", problem.message.trim_end_matches('.')).into();
        }
    }
}

impl Drop for NcclLog {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warning_holds_no_secret() {
        let log = NcclLog::new().unwrap();
        fs::write(log.0.join("rank-0"), "host:1:1 [0] NCCL WARN bad token hunter2\n").unwrap();
        let mut secrets = crate::command::Secrets::default();
        secrets.add("hunter2");
        let mut measured = Measured::from(assay_report::Problem::new(assay_report::Cause::CommandFailed, "it failed"));
        log.add_to(&mut measured, &secrets);
        assert_eq!(&*measured.problem.unwrap().message, "it failed. NCCL warned: bad token [secret]");
    }
}
