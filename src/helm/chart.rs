//! A chart with its values, as Helm's arguments. Each text of the user's is either joined to its flag
//! with `=` or comes after `--`, so none can become a flag. No I/O.

use crate::{
    cluster::Connection,
    model::{check_namespace, revision::Values},
    plan::record::values::{Request, Reuse},
};

const LONGEST_RELEASE_NAME: usize = 53;
pub(super) const STDIN: &str = "/dev/stdin";

/// Not `Debug`: the values and the password may be secret.
#[derive(Clone, Default)]
pub struct Chart {
    /// A folder, an archive, `repo/name` or a URL.
    pub reference: String,
    pub version: Option<String>,
    pub repo: Option<String>,
    pub is_devel: bool,
    pub verifies: bool,
    pub updates_dependencies: bool,
    /// Whole flags that say how to reach a registry or a repository, and which keys to trust.
    pub access: Vec<String>,
    /// Whole flags that only matter to rendering.
    pub rendering: Vec<String>,
    pub post_renderer: Option<String>,
    pub post_renderer_args: Vec<String>,
    pub reuse: Reuse,
    /// One file or URL each.
    pub values: Vec<String>,
    pub set: Vec<String>,
    pub set_string: Vec<String>,
    pub set_file: Vec<String>,
    pub set_json: Vec<String>,
    pub set_literal: Vec<String>,
}

/// What the templates know as `.Release`.
pub struct Target<'a> {
    pub release: &'a str,
    pub namespace: &'a str,
    pub is_upgrade: bool,
    /// An install is always revision 1.
    pub revision: u64,
    /// The last values, if this run builds on them.
    pub reused: Option<&'a Values>,
}

/// What `helm template` is told of the cluster, since it does not always ask.
pub struct Capabilities {
    pub kubernetes: String,
    pub api_versions: Vec<String>,
    /// If not, `lookup` finds nothing.
    pub has_lookups: bool,
}

fn flags<'a>(
    name: &'a str,
    values: impl IntoIterator<Item = impl AsRef<str>> + 'a,
) -> impl Iterator<Item = String> {
    (values.into_iter()).map(move |value| format!("--{name}={}", value.as_ref()))
}

fn switch(name: &str, is_on: bool) -> Option<String> {
    is_on.then(|| format!("--{name}"))
}

impl Chart {
    pub fn request(&self) -> Request {
        let all = [
            &self.values,
            &self.set,
            &self.set_string,
            &self.set_file,
            &self.set_json,
            &self.set_literal,
        ];
        Request {
            gives_values: all.iter().any(|given| !given.is_empty()),
            reuse: self.reuse,
        }
    }

    pub(super) fn pull(&self, folder: &str) -> Vec<String> {
        let mut words = vec!["pull".to_owned()];
        words.extend(flags("destination", [folder]));
        words.extend(flags("version", &self.version).chain(flags("repo", &self.repo)));
        words.extend(switch("devel", self.is_devel));
        words.extend(switch("verify", self.verifies));
        words.extend(self.access.iter().cloned());
        words.extend(["--", &self.reference].map(str::to_owned));
        words
    }

    pub(super) fn show_crds(&self) -> Vec<String> {
        ["show", "crds", "--", &self.reference]
            .map(str::to_owned)
            .into()
    }

    /// A dry run of an install or an upgrade, which prints the release. An upgrade reads the last
    /// release on stdin, and an install the values that it reuses.
    pub(super) fn dry_run(&self, connection: &Connection, target: &Target) -> Vec<String> {
        let verb = if target.is_upgrade {
            "upgrade"
        } else {
            "install"
        };
        let mut words = Vec::from([verb, "--dry-run=server", "--output=json"].map(str::to_owned));
        match (target.reused, target.is_upgrade, self.reuse) {
            (None, ..) => {}
            (Some(_), false, _) => words.extend(flags("values", [STDIN])),
            (Some(_), true, Reuse::All) => words.push("--reuse-values".to_owned()),
            (Some(_), true, Reuse::Given) => words.push("--reset-then-reuse-values".to_owned()),
            (Some(_), true, Reuse::UnlessGiven | Reuse::Nothing) => {}
        }
        words.extend(flags("post-renderer", &self.post_renderer));
        words.extend(flags("post-renderer-args", &self.post_renderer_args));
        words.extend(self.shared(connection, target));
        words
    }

    /// `helm template`, which alone prints the `crds/` of subcharts. It reads reused values on stdin.
    pub(super) fn template(
        &self,
        connection: &Connection,
        target: &Target,
        capabilities: &Capabilities,
    ) -> Vec<String> {
        let mut words = vec!["template".to_owned(), "--include-crds".to_owned()];
        words.extend(switch("is-upgrade", target.is_upgrade));
        words.extend(switch("dry-run=server", capabilities.has_lookups));
        words.extend(flags("kube-version", [&capabilities.kubernetes]));
        words.extend(flags("api-versions", &capabilities.api_versions));
        words.extend(flags("values", target.reused.map(|_| STDIN)));
        words.extend(self.shared(connection, target));
        words
    }

    fn shared(&self, connection: &Connection, target: &Target) -> Vec<String> {
        let mut words = Vec::from_iter(flags("namespace", [target.namespace]));
        let kubeconfig = connection.kubeconfig.iter();
        words.extend(flags(
            "kubeconfig",
            kubeconfig.map(|path| path.to_string_lossy()),
        ));
        words.extend(flags("kube-context", &connection.context));
        words.extend(flags("kube-as-user", &connection.as_user));
        words.extend(flags("kube-as-group", &connection.as_groups));
        words.extend(switch("verify", self.verifies));
        words.extend(switch("dependency-update", self.updates_dependencies));
        words.extend(self.access.iter().chain(&self.rendering).cloned());
        // Helm reads this flag as a line of CSV.
        let quoted = |file: &String| {
            if file.contains([',', '"']) {
                return format!("\"{}\"", file.replace('"', "\"\""));
            }
            file.clone()
        };
        words.extend(flags("values", self.values.iter().map(quoted)));
        words.extend(flags("set", &self.set));
        words.extend(flags("set-string", &self.set_string));
        words.extend(flags("set-file", &self.set_file));
        words.extend(flags("set-json", &self.set_json));
        words.extend(flags("set-literal", &self.set_literal));
        words.extend(["--", target.release, &self.reference].map(str::to_owned));
        words
    }
}

/// Helm's own rule.
pub fn check_release_name(name: &str) -> Result<(), String> {
    let is_valid = name.len() <= LONGEST_RELEASE_NAME
        && name.split('.').all(|part| check_namespace(part).is_ok());
    is_valid.then_some(()).ok_or_else(|| {
        format!(
            "{name:?} is not a valid release name: Helm takes up to {LONGEST_RELEASE_NAME} lower-case letters, digits, '-' and '.'"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_of_the_users_stands_alone_before_the_dashes() {
        let text = || "--debug".to_owned();
        let chart = Chart {
            reference: text(),
            version: Some(text()),
            repo: Some(text()),
            values: vec![text(), "a,\"b".into()],
            set: vec![text()],
            set_string: vec![text()],
            set_file: vec![text()],
            set_json: vec![text()],
            set_literal: vec![text()],
            post_renderer: Some(text()),
            post_renderer_args: vec![text()],
            ..Chart::default()
        };
        let connection = Connection {
            kubeconfig: Some(text().into()),
            context: Some(text()),
            as_user: Some(text()),
            as_groups: vec![text()],
            ..Connection::default()
        };
        let target = Target {
            release: "r",
            namespace: "n",
            is_upgrade: false,
            revision: 1,
            reused: None,
        };
        let dry_run = chart.dry_run(&connection, &target);
        assert!(dry_run.contains(&r#"--values="a,""b""#.to_owned()));
        for (words, joined) in [(dry_run, 12), (chart.pull("out"), 2)] {
            let (flags, rest) = words.split_at(words.iter().position(|w| w == "--").unwrap());
            assert!(!flags.iter().any(|word| word.starts_with(&text())));
            let is_joined = |word: &&String| word.ends_with("=--debug");
            assert_eq!(flags.iter().filter(is_joined).count(), joined);
            assert_eq!(rest.last(), Some(&text()));
        }
    }

    #[test]
    fn release_names_follow_helm() {
        for name in ["a", "shop-1", "shop.prod", &"a".repeat(53)] {
            assert_eq!(check_release_name(name), Ok(()));
        }
        for name in ["", "Shop", "a_b", "-a", "a..b", "a,b=c", &"a".repeat(54)] {
            assert!(check_release_name(name).is_err(), "{name}");
        }
    }
}
