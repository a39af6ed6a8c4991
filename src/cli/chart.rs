//! The flags of `--chart`. They mean what they do to Helm.

use std::path::Path;

use clap::builder::NonEmptyStringValueParser;

use crate::{
    helm::{self, Chart},
    plan::record::values::Reuse,
};

pub const HEADING: &str = "Helm";
const ACCESS: &str = "Reaching a chart";

#[derive(clap::Args, Default, PartialEq)]
pub struct ChartArgs {
    /// A file of values, or - for stdin; repeatable. Any values replace all the last ones, unless --reuse-values is given. With none, the last are reused
    #[arg(long, help_heading = HEADING, value_name = "FILE", value_parser = NonEmptyStringValueParser::new())]
    values: Vec<String>,
    /// Values, as for Helm: a=1,b.c=2. They replace all the last ones, as --values does
    #[arg(long, help_heading = HEADING, value_name = "PAIRS")]
    set: Vec<String>,
    /// Values that stay strings
    #[arg(long, help_heading = HEADING, value_name = "PAIRS")]
    set_string: Vec<String>,
    /// Values from files: a=PATH
    #[arg(long, help_heading = HEADING, value_name = "PAIRS")]
    set_file: Vec<String>,
    /// Values as JSON: a=[1,2]
    #[arg(long, help_heading = HEADING, value_name = "PAIRS")]
    set_json: Vec<String>,
    /// One value, exactly as it is written: a=b,c
    #[arg(long, help_heading = HEADING, value_name = "PAIR")]
    set_literal: Vec<String>,
    /// Lay the given values over the last ones, and keep the last chart's defaults
    #[arg(long, help_heading = HEADING)]
    reuse_values: bool,
    /// Lay the given values over the last ones, with this chart's defaults
    #[arg(long, help_heading = HEADING)]
    reset_then_reuse_values: bool,
    /// Discard the last values, and prune what the chart then no longer renders
    #[arg(long, help_heading = HEADING)]
    reset_values: bool,
    /// The name that the templates see [default: that of --from-helm, then the last used, then the ID]
    #[arg(long, help_heading = HEADING, value_name = "NAME", value_parser = release_name)]
    pub release: Option<String>,
    /// What edits the rendered manifests: a program for Helm 3, a plugin's name for Helm 4
    #[arg(long, help_heading = HEADING, value_name = "NAME")]
    post_renderer: Option<String>,
    /// An argument for the post-renderer; repeatable
    #[arg(long, help_heading = HEADING, value_name = "ARG", allow_hyphen_values = true)]
    post_renderer_args: Vec<String>,
    /// Fetch the chart's dependencies if they are missing
    #[arg(long, help_heading = HEADING)]
    dependency_update: bool,
    /// Do not check the values against the chart's schema
    #[arg(long, help_heading = HEADING)]
    skip_schema_validation: bool,
    /// The chart's version, or a range [default: the latest]
    #[arg(long, help_heading = ACCESS)]
    version: Option<String>,
    /// Count pre-release versions too
    #[arg(long, help_heading = ACCESS)]
    devel: bool,
    /// The repository that holds the chart
    #[arg(long, help_heading = ACCESS, value_name = "URL")]
    repo: Option<String>,
    /// Check the chart's signature
    #[arg(long, help_heading = ACCESS)]
    verify: bool,
    /// The public keys for --verify
    #[arg(long, help_heading = ACCESS, value_name = "FILE")]
    keyring: Option<String>,
    /// The user at the repository or registry
    #[arg(long, help_heading = ACCESS, value_name = "NAME")]
    username: Option<String>,
    /// That user's password. Others on this machine can see it; `helm registry login` hides it
    #[arg(long, help_heading = ACCESS, allow_hyphen_values = true)]
    password: Option<String>,
    /// Send the login to every host that the repository names
    #[arg(long, help_heading = ACCESS)]
    pass_credentials: bool,
    /// The file with the registries' logins
    #[arg(long, help_heading = ACCESS, value_name = "FILE")]
    registry_config: Option<String>,
    /// The CA of the repository or registry
    #[arg(long, help_heading = ACCESS, value_name = "FILE")]
    ca_file: Option<String>,
    /// A client certificate for it
    #[arg(long, help_heading = ACCESS, value_name = "FILE")]
    cert_file: Option<String>,
    /// That certificate's key
    #[arg(long, help_heading = ACCESS, value_name = "FILE")]
    key_file: Option<String>,
    /// Do not check its certificate
    #[arg(long, help_heading = ACCESS)]
    insecure_skip_tls_verify: bool,
    /// Reach the registry without TLS
    #[arg(long, help_heading = ACCESS)]
    plain_http: bool,
}

pub fn release_name(text: &str) -> Result<String, String> {
    helm::check_release_name(text).map(|()| text.to_owned())
}

fn switches<const N: usize>(all: [(&str, bool); N]) -> impl Iterator<Item = String> {
    all.into_iter()
        .filter(|(_, is_on)| *is_on)
        .map(|(name, _)| format!("--{name}"))
}

impl ChartArgs {
    pub fn is_given(&self) -> bool {
        *self != Self::default()
    }

    pub fn chart(&self, reference: &str) -> Chart {
        // Helm takes `--values a.yaml,b.yaml`.
        let split = |files: &String| {
            if Path::new(files).exists() {
                return vec![files.clone()];
            }
            files.split(',').map(str::to_owned).collect()
        };
        Chart {
            reference: reference.to_owned(),
            version: self.version.clone(),
            repo: self.repo.clone(),
            is_devel: self.devel,
            verifies: self.verify,
            updates_dependencies: self.dependency_update,
            access: self.access(),
            rendering: switches([("skip-schema-validation", self.skip_schema_validation)])
                .collect(),
            post_renderer: self.post_renderer.clone(),
            post_renderer_args: self.post_renderer_args.clone(),
            reuse: self.reuse(),
            values: self.values.iter().flat_map(split).collect(),
            set: self.set.clone(),
            set_string: self.set_string.clone(),
            set_file: self.set_file.clone(),
            set_json: self.set_json.clone(),
            set_literal: self.set_literal.clone(),
        }
    }

    /// With several of the flags, the first here wins, as in Helm.
    fn reuse(&self) -> Reuse {
        if self.reset_values {
            Reuse::Nothing
        } else if self.reuse_values {
            Reuse::All
        } else if self.reset_then_reuse_values {
            Reuse::Given
        } else {
            Reuse::UnlessGiven
        }
    }

    fn access(&self) -> Vec<String> {
        let texts = [
            ("keyring", &self.keyring),
            ("username", &self.username),
            ("password", &self.password),
            ("registry-config", &self.registry_config),
            ("ca-file", &self.ca_file),
            ("cert-file", &self.cert_file),
            ("key-file", &self.key_file),
        ];
        let texts = texts
            .into_iter()
            .filter_map(|(name, text)| Some(format!("--{name}={}", text.as_ref()?)));
        let switches = switches([
            ("pass-credentials", self.pass_credentials),
            ("insecure-skip-tls-verify", self.insecure_skip_tls_verify),
            ("plain-http", self.plain_http),
        ]);
        texts.chain(switches).collect()
    }
}
