//! Images with real Open MPI and real torchrun. `e2e/install-launchers.sh` installs both into one folder, which every
//! container sees at the same path, so that a gigabyte need not be copied to each node.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::{Image, Run, installed, repository, tool};

/// What conda's programs expect of a system, beside what the agent needs.
const GLIBC: [&str; 7] =
    ["libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1", "libresolv.so.2", "libnsl.so.1"];

pub fn folder() -> PathBuf {
    installed("launchers")
}

/// Its program `all_reduce_perf` is `e2e/programs/all_reduce.c`, compiled with these flags.
pub fn mpi_image(name: &str, flags: &[&str]) -> Result<Image> {
    let scratch = tempfile::tempdir()?;
    let program = scratch.path().join("program");
    let mut compile = tool(folder().join("bin/mpicc"));
    compile.env("OMPI_CC", "cc").args(["-O2", "-Wall", "-Werror", "-o"]).arg(&program).args(flags);
    compile.arg(repository().join("e2e/programs/all_reduce.c")).run()?;
    base(name)?.file("/usr/local/bin/all_reduce_perf", std::fs::read(program)?)
}

/// Its script `/all_reduce.py` is that of `e2e/programs`.
pub fn torch_image(name: &str) -> Result<Image> {
    base(name)?.file("/all_reduce.py", std::fs::read(repository().join("e2e/programs/all_reduce.py"))?)
}

fn base(name: &str) -> Result<Image> {
    ensure!(folder().join("bin/mpirun").exists(), "Open MPI and PyTorch are missing; `make tools` installs them");
    let mut image = Image::new(name)?.busybox()?.libraries_of(&crate::binary("bench-agent")?)?;
    for library in GLIBC {
        let path = tool("cc").arg(format!("-print-file-name={library}")).run()?;
        let place = format!("/lib/{}-linux-gnu/{library}", std::env::consts::ARCH);
        image = image.file(&place, std::fs::read(Path::new(path.trim()))?)?;
    }
    Ok(image.env("PATH", &format!("{}/bin:/usr/local/bin:/bin", folder().display())))
}
