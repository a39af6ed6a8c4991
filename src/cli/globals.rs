//! The flags that every command takes: the connection and the settings.

use std::{path::PathBuf, time::Duration};

use super::output;
use crate::{
    cluster::{Catalog, Cluster, Connection},
    model::{Failure, GroupKind, KindFilter, Settings, SettingsLayer, check_namespace},
};

#[derive(clap::Args)]
pub struct Globals {
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
struct ConnectionArgs {
    /// The namespace to work in [default: the context's]
    #[arg(short, long, global = true, value_parser = namespace)]
    namespace: Option<String>,
    /// The kubeconfig file [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate; repeatable
    #[arg(long = "as-group", global = true, value_name = "GROUP")]
    as_groups: Vec<String>,
    /// How long one request may take; 0 for no limit
    #[arg(long, global = true, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    request_timeout: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Settings (default: those that `install` stored)")]
struct SettingsArgs {
    /// A YAML or JSON file of settings
    #[arg(long, global = true, env = "EARMARK_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The label that holds the instance ID
    #[arg(long, global = true, env = "EARMARK_LABEL_KEY", value_name = "KEY")]
    label_key: Option<String>,
    /// More namespaces for the webhook to leave alone
    #[arg(
        long,
        global = true,
        env = "EARMARK_EXEMPT_NAMESPACES",
        value_name = "NS,…",
        value_delimiter = ','
    )]
    exempt_namespaces: Option<Vec<String>>,
    /// More kinds never to label, as Kind.group
    #[arg(
        long,
        global = true,
        env = "EARMARK_IGNORED_KINDS",
        value_name = "KIND,…",
        value_delimiter = ','
    )]
    ignored_kinds: Option<Vec<String>>,
    /// Where a kind keeps pod metadata; no paths leaves its templates alone. Repeat, or join with ';'
    #[arg(
        long,
        global = true,
        env = "EARMARK_TEMPLATE_PATHS",
        value_name = "KIND=PATH,…",
        value_delimiter = ';'
    )]
    template_paths: Vec<String>,
    /// More users or groups that count as the control plane
    #[arg(
        long,
        global = true,
        env = "EARMARK_CONTROL_PLANE_IDENTITIES",
        value_name = "NAME,…",
        value_delimiter = ','
    )]
    control_plane_identities: Option<Vec<String>>,
    /// More labels that name an application in auto mode, each as NAME_KEY or NAME_KEY+NAMESPACE_KEY
    #[arg(
        long,
        global = true,
        env = "EARMARK_MARKS",
        value_name = "MARK,…",
        value_delimiter = ','
    )]
    marks: Option<Vec<String>>,
}

/// What a command that works on objects needs.
pub struct Session {
    pub cluster: Cluster,
    pub catalog: Catalog,
    pub namespace: String,
    pub settings: Settings,
    /// Whether the cluster has stored settings, as it does once the webhook is installed.
    pub is_installed: bool,
    /// Whether Helm's variables point to this cluster and namespace.
    pub helm_variables: Result<(), Failure>,
}

impl Globals {
    pub fn connection(&self) -> Result<Connection, Failure> {
        let flags = &self.connection;
        if flags.as_user.is_none() && !flags.as_groups.is_empty() {
            return Err(Failure::bad_input("--as-group needs --as"));
        }
        Ok(Connection {
            kubeconfig: flags.kubeconfig.clone(),
            context: flags.context.clone().filter(|name| !name.is_empty()),
            as_user: flags.as_user.clone(),
            as_groups: flags.as_groups.clone(),
            request_timeout: flags.request_timeout,
        })
    }

    /// A client that prints the API server's warnings.
    pub async fn cluster(&self) -> Result<Cluster, Failure> {
        let cluster = self.connection()?.open().await?;
        Ok(cluster.multiplexing().warning_to(output::warning))
    }

    /// `-n`, if it was given.
    pub fn namespace_flag(&self) -> Option<&str> {
        self.connection.namespace.as_deref()
    }

    pub fn namespace(&self, cluster: &Cluster) -> String {
        self.namespace_flag()
            .unwrap_or(cluster.default_namespace())
            .to_owned()
    }

    /// The settings from flags, variables and `--config`, to lay over the stored ones.
    pub fn given_settings(&self) -> Result<SettingsLayer, Failure> {
        let flags = self.settings.layer().map_err(Failure::bad_input)?;
        let Some(path) = &self.settings.config else {
            return Ok(flags);
        };
        let file =
            read_settings(path).map_err(|cause| Failure::bad_input(cause).about(path.display()))?;
        Ok(flags.over(file))
    }

    pub async fn session(&self) -> Result<Session, Failure> {
        let (session, ()) = self.session_and(async |_, _| ()).await?;
        Ok(session)
    }

    /// Runs `read` beside discovery and the reading of the settings, which saves a round trip.
    /// `read` is given the cluster and the namespace.
    pub async fn session_and<T>(
        &self,
        read: impl AsyncFnOnce(&Cluster, &str) -> T,
    ) -> Result<(Session, T), Failure> {
        let given = self.given_settings()?;
        let cluster = self.cluster().await?;
        let namespace = self.namespace(&cluster);
        let (catalog, stored, result) = futures::join!(
            cluster.discover(),
            cluster.stored_settings(),
            read(&cluster, &namespace),
        );
        let catalog = catalog?;
        let stored = stored?;
        let session = Session {
            catalog,
            is_installed: stored.is_some(),
            helm_variables: crate::helm::check_variables(&self.connection()?, &namespace),
            settings: given.over(stored.unwrap_or_default()).resolve(),
            namespace,
            cluster,
        };
        Ok((session, result))
    }
}

impl SettingsArgs {
    fn layer(&self) -> Result<SettingsLayer, String> {
        let mut layer = SettingsLayer {
            label_key: self.label_key.clone(),
            exempt_namespaces: self.exempt_namespaces.as_deref().map(list).transpose()?,
            ignored_kinds: self.ignored_kinds.as_deref().map(list).transpose()?,
            control_plane_identities: self
                .control_plane_identities
                .as_deref()
                .map(list)
                .transpose()?,
            marks: self.marks.as_deref().map(list).transpose()?,
            ..Default::default()
        };
        for entry in list::<String>(&self.template_paths)? {
            let (kind, paths) = entry.split_once('=').ok_or_else(|| {
                format!("{entry:?} has no '=': write KIND=PATH,… or KIND= for no paths")
            })?;
            let paths: Vec<_> = paths.split(',').map(str::to_owned).collect();
            layer
                .template_paths
                .insert(kind.trim().parse::<GroupKind>()?, list(&paths)?);
        }
        layer.check().map(|()| layer)
    }
}

/// Empty items are dropped, so that an empty flag clears a stored list.
fn list<T: std::str::FromStr<Err: ToString>>(items: &[String]) -> Result<Vec<T>, String> {
    let items = items
        .iter()
        .map(|item| item.trim())
        .filter(|item| !item.is_empty());
    items
        .map(|item| item.parse().map_err(|error: T::Err| error.to_string()))
        .collect()
}

fn read_settings(path: &std::path::Path) -> Result<SettingsLayer, String> {
    let file = std::fs::File::open(path).map_err(|error| error.to_string())?;
    let layer: Option<SettingsLayer> =
        serde_saphyr::from_reader(file).map_err(|error| error.to_string())?;
    let layer = layer.unwrap_or_default();
    layer.check().map(|()| layer)
}

#[derive(clap::Args)]
pub struct KindArgs {
    /// Only these kinds: by kind, plural, short name or API group
    #[arg(long, value_name = "KIND,…", value_delimiter = ',')]
    only_kinds: Vec<String>,
    /// All but these kinds
    #[arg(long, value_name = "KIND,…", value_delimiter = ',')]
    skip_kinds: Vec<String>,
}

impl KindArgs {
    pub fn filter(&self) -> KindFilter {
        let trimmed = |names: &[String]| names.iter().map(|name| name.trim().to_owned()).collect();
        KindFilter {
            only: trimmed(&self.only_kinds),
            skip: trimmed(&self.skip_kinds),
        }
    }
}

/// As kubectl writes it: `90s`, `1h30m`, or a number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let parsed = text
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text));
    // Capped so that adding it to the clock cannot overflow.
    parsed
        .map(|duration| duration.min(YEAR))
        .map_err(|_| "write a duration such as 30s, 5m or 1h".to_owned())
}

pub fn namespace(text: &str) -> Result<String, String> {
    check_namespace(text).map(|()| text.to_owned())
}
