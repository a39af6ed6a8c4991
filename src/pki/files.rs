//! Certificates in files: writing new ones, and following those that someone else renews.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::sync::watch;

use super::{Certificate, Pair, PkiError, Presented, issue, now};
use crate::model::Failure;

/// Reading by path sees every way to replace a file, Kubernetes' swap of a symlink among them.
const POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Files {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Without it, a `ca.crt` beside the certificate is read if there is one.
    pub authorities: Option<PathBuf>,
}

impl Files {
    /// The pair, and the CAs that vouch for it if any are supplied.
    pub fn load(&self) -> Result<(Pair, Vec<Certificate>), Failure> {
        let read = |path: &Path| fs::read(path).map_err(|error| unusable(path, error));
        let pair =
            Pair::from_pem(&read(&self.certificate)?, &read(&self.key)?).map_err(|error| {
                match error {
                    PkiError::NoCertificate => unusable(&self.certificate, error),
                    _ => unusable(&self.key, error),
                }
            })?;
        let authorities = match &self.authorities {
            None => Certificate::all_in(
                &read(&self.certificate.with_file_name("ca.crt")).unwrap_or_default(),
            ),
            Some(path) => Some(Certificate::all_in(&read(path)?))
                .filter(|authorities| !authorities.is_empty())
                .ok_or_else(|| unusable(path, PkiError::NoCertificate))?,
        };
        Ok((pair, authorities))
    }

    /// Presents each good pair that appears in the files, and announces its CAs. Never returns.
    pub async fn follow(&self, presented: &Presented, announced: watch::Sender<Vec<Certificate>>) {
        let mut complaint = None;
        loop {
            tokio::time::sleep(POLL).await;
            let loaded = self.load().and_then(|(pair, authorities)| {
                let is_valid = pair.certificate.is_valid_at(now());
                is_valid.then_some((pair, authorities)).ok_or_else(|| {
                    unusable(&self.certificate, "it has expired, or is not valid yet")
                })
            });
            let problem = loaded.as_ref().err().cloned();
            if let Some(error) = problem.as_ref().filter(|_| problem != complaint) {
                tracing::warn!(%error, "keeping the certificate that was loaded last");
            }
            complaint = problem;
            let Ok((pair, authorities)) = loaded else {
                continue;
            };
            if *announced.borrow() == authorities {
                presented.set(&pair);
            } else {
                // The pair waits a round, in which its CA reaches the API server.
                announced.send_replace(authorities);
            }
        }
    }
}

/// Writes `ca.crt`, `tls.crt` and `tls.key`, which only its owner can read. The CA's key is
/// thrown away, so it can never sign anything else.
pub fn write_new(
    folder: &Path,
    hosts: &[String],
    lifetime: Duration,
    overwrite: bool,
) -> Result<Vec<PathBuf>, Failure> {
    let life = now()..now().saturating_add_unsigned(lifetime.as_secs());
    let authority = issue::authority(life.clone())?;
    let serving = issue::serving(&authority, hosts, life)?;
    let files = [
        (folder.join("ca.crt"), authority.certificate_pem()),
        (folder.join("tls.crt"), serving.certificate_pem()),
        (folder.join("tls.key"), serving.key_pem),
    ];
    let taken = files
        .iter()
        .find(|(path, _)| path.symlink_metadata().is_ok());
    if let Some((path, _)) = taken.filter(|_| !overwrite) {
        return Err(unusable(
            path,
            "it exists: choose another directory, or replace it with --force",
        ));
    }
    fs::create_dir_all(folder).map_err(|error| unusable(folder, error))?;
    let write = |path: &Path, text: &str| -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(text.as_bytes())?;
        if path.extension().is_some_and(|extension| extension == "crt") {
            file.as_file()
                .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        }
        file.persist(path)?;
        Ok(())
    };
    let written = files
        .into_iter()
        .map(|(path, text)| match write(&path, &text) {
            Ok(()) => Ok(path),
            Err(error) => Err(Failure {
                refused: false,
                ..unusable(&path, error)
            }),
        });
    written.collect()
}

fn unusable(path: &Path, cause: impl ToString) -> Failure {
    Failure::bad_input(cause.to_string()).about(path.display())
}
