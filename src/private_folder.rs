//! Temporary files that hold credentials or Secrets for another program. They must not outlast
//! earmark, even if it is killed.

use std::{
    fs::{self, File, Permissions},
    io::{self, PipeWriter, Read},
    os::{
        fd::AsRawFd,
        unix::fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
    process::Stdio,
};

use rustix::io::{FdFlags, fcntl_setfd};
use tempfile::TempDir;
use tokio::process::Command;

/// A folder in `TMPDIR` that only the user can read.
pub struct PrivateFolder {
    folder: TempDir,
    /// Files without a name, which the kernel frees when earmark ends.
    unlinked: Vec<File>,
    /// When this pipe closes, a shell removes the folder. An image with no shell has no such guard.
    _guard: Option<PipeWriter>,
}

impl PrivateFolder {
    pub fn new(prefix: &str) -> io::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix(prefix)
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        Ok(Self {
            _guard: remove_at_end(folder.path()).ok(),
            folder,
            unlinked: Vec::new(),
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Adds a file. Where there is a `/proc`, the folder holds only a link to an open file of this
    /// process. The link lets kubectl put its lock file beside a kubeconfig.
    pub fn add(&mut self, name: &str, mut content: impl Read) -> io::Result<PathBuf> {
        let path = self.path().join(name);
        let mut file = match fs::canonicalize("/proc/self/fd") {
            Ok(descriptors) => {
                let file = tempfile::tempfile_in(self.path())?;
                symlink(descriptors.join(file.as_raw_fd().to_string()), &path)?;
                file
            }
            Err(_) => File::create_new(&path)?,
        };
        file.set_permissions(Permissions::from_mode(0o600))?;
        io::copy(&mut content, &mut file)?;
        self.unlinked.push(file);
        Ok(path)
    }
}

/// The programs that earmark starts inherit the pipe, so a Helm that outlives a kill has finished
/// writing before the folder goes. The shell has its own process group, which a CI system's kill misses.
fn remove_at_end(folder: &Path) -> io::Result<PipeWriter> {
    let (reader, writer) = io::pipe()?;
    Command::new("/bin/sh")
        .args(["-c", "read -r _; command -p rm -rf -- \"$0\""])
        .arg(folder)
        .stdin(reader)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    fcntl_setfd(&writer, FdFlags::empty())?;
    Ok(writer)
}
