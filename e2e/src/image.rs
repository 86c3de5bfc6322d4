//! Assembles container images from files on this machine, with no container engine.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{Run, tool};

/// Debian's `busybox-static`.
const BUSYBOX: &str = "/bin/busybox";

/// An image of one layer, which runs as a user other than root. [`Cluster::import`](crate::Cluster::import) loads it.
pub struct Image {
    name: String,
    files: BTreeMap<String, Source>,
    entrypoint: Vec<String>,
    env: Vec<String>,
}

enum Source {
    HostFile(PathBuf),
    Content(Vec<u8>),
    Link(&'static str),
}

impl Image {
    /// An empty image. `name` has a registry and a tag, as in `localhost/tests/example:1`.
    pub fn new(name: &str) -> Result<Self> {
        let env = vec!["PATH=/usr/local/bin:/usr/bin:/bin".to_owned()];
        Ok(Self { name: name.to_owned(), files: BTreeMap::new(), entrypoint: Vec::new(), env })
    }

    /// Adds a program of this machine at `path`, with the shared libraries that it needs.
    pub fn program(mut self, source: &Path, path: &str) -> Result<Self> {
        self.files.insert(path.to_owned(), Source::HostFile(source.to_owned()));
        self.libraries_of(source)
    }

    /// Adds the shared libraries that a program or library of this machine needs, glibc among them.
    pub fn libraries_of(mut self, source: &Path) -> Result<Self> {
        let listing = tool("ldd").arg(source).run()?;
        for library in listing.split_whitespace().filter(|word| word.starts_with('/')) {
            self.files.insert(library.to_owned(), Source::HostFile(library.into()));
        }
        Ok(self)
    }

    /// Adds a shell and the usual commands, in `/bin`.
    pub fn busybox(mut self) -> Result<Self> {
        for command in tool(BUSYBOX).arg("--list").run()?.lines() {
            self.files.entry(format!("/bin/{command}")).or_insert(Source::Link("busybox"));
        }
        self.files.insert(BUSYBOX.to_owned(), Source::HostFile(BUSYBOX.into()));
        Ok(self)
    }

    /// Adds a file that everyone can read and run.
    pub fn file(mut self, path: &str, content: impl AsRef<[u8]>) -> Result<Self> {
        self.files.insert(path.to_owned(), Source::Content(content.as_ref().to_vec()));
        Ok(self)
    }

    pub fn entrypoint(mut self, command: &[&str]) -> Self {
        self.entrypoint = command.iter().map(ToString::to_string).collect();
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.retain(|own| !own.starts_with(&format!("{name}=")));
        self.env.push(format!("{name}={value}"));
        self
    }

    /// Writes the image in the empty `folder`, as `docker save` would.
    /// Returns the archive and the layer's digest, which depends on content alone.
    pub(crate) fn archive(&self, folder: &Path) -> Result<(PathBuf, String)> {
        for (path, source) in &self.files {
            let place = folder.join("root").join(path.trim_start_matches('/'));
            source.write(&place).with_context(|| format!("adding {path} to {}", self.name))?;
        }
        let tar = || {
            let mut tar = tool("tar");
            tar.current_dir(folder).args(["--sort=name", "--mtime=@0", "--mode=a+rX", "-cf"]);
            tar
        };
        tar().args(["layer.tar", "-C", "root", "."]).run()?;
        let sum = tool("openssl").args(["dgst", "-sha256", "-r", "layer.tar"]).current_dir(folder).run()?;
        let digest = sum.split(' ').next().unwrap_or_default().to_owned();
        let config = json!({
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "os": "linux",
            "config": {"User": "65532:65532", "Entrypoint": self.entrypoint, "Env": self.env},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
        });
        let manifest = json!([{"Config": "config.json", "RepoTags": [self.name], "Layers": ["layer.tar"]}]);
        fs::write(folder.join("config.json"), config.to_string())?;
        fs::write(folder.join("manifest.json"), manifest.to_string())?;
        tar().args(["image.tar", "config.json", "manifest.json", "layer.tar"]).run()?;
        Ok((folder.join("image.tar"), digest))
    }
}

impl Source {
    fn write(&self, place: &Path) -> Result<()> {
        fs::create_dir_all(place.parent().context("a file needs a name")?)?;
        match self {
            Self::HostFile(file) => fs::copy(file, place).map(drop)?,
            Self::Content(content) => fs::write(place, content)?,
            Self::Link(target) => return Ok(symlink(target, place)?),
        }
        Ok(fs::set_permissions(place, Permissions::from_mode(0o755))?)
    }
}
