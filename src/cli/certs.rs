//! `earmark certs`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use super::{output, serve::lifetime};
use crate::{
    install::{check_host, service_host},
    pki,
};

/// Write a CA and a serving certificate to files
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  earmark certs --out pki && earmark serve --tls-cert pki/tls.crt --tls-key pki/tls.key"
)]
pub struct Args {
    /// The directory for ca.crt, tls.crt and tls.key
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A name or IP address to certify; repeatable [default: earmark's Service, and loopback]
    #[arg(long = "host", value_name = "HOST", value_parser = check_host)]
    hosts: Vec<String>,
    /// How long the certificates are valid
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = lifetime)]
    lifetime: Duration,
    /// Replace the files in the directory, which destroys the private key that is there
    #[arg(long)]
    force: bool,
}

impl Args {
    pub fn run(mut self) -> anyhow::Result<ExitCode> {
        if self.hosts.is_empty() {
            self.hosts = vec![
                service_host(),
                "localhost".into(),
                "127.0.0.1".into(),
                "::1".into(),
            ];
        }
        for path in pki::write_new(&self.out, &self.hosts, self.lifetime, self.force)? {
            output::line(&path.display().to_string());
        }
        Ok(ExitCode::SUCCESS)
    }
}
