//! The logs of an instance's containers. Lines leave through a bounded channel, so a slow reader
//! slows the reading down.

mod containers;
mod follow;

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::mpsc::Sender;

pub use self::containers::Container;
use self::containers::Run;
use super::{instance_objects::Query, namespaces::Namespaces};
use crate::{
    cluster::{ApiError, Catalog, Cluster, LogOptions, LogStream},
    model::{Failure, Kind, Reason, some_of},
};

/// How many logs are opened ahead of the one that is being read.
const OPENED_AHEAD: usize = 8;

pub struct Request<'a> {
    pub query: Query<'a>,
    /// Only the containers of this name.
    pub container: Option<&'a str>,
    pub options: LogOptions,
}

pub enum Output {
    /// Without its line break.
    Line(Arc<Container>, String),
    Note(String),
    Warning(String),
}

/// One container's log after another, or all at once and without end if they are followed.
pub async fn read(
    cluster: &Cluster,
    catalog: &Catalog,
    request: &Request<'_>,
    out: Sender<Output>,
) -> Result<(), Failure> {
    let Request { query, options, .. } = request;
    let (mut namespaces, instance) = Namespaces::find(cluster, catalog, *query).await;
    let of_pod = |pod: Value| Some(containers::of_pod(&pod));
    let mut pods = namespaces
        .list(Kind::Pod, &namespaces.selector(), of_pod)
        .await?;
    for warning in std::mem::take(&mut namespaces.warnings) {
        say(&out, Output::Warning(warning)).await;
    }
    pods.sort_by(|a, b| {
        a.first()
            .map(|own| &own.0)
            .cmp(&b.first().map(|own| &own.0))
    });
    let mut containers = pods.concat();
    let uids = containers.iter().map(|(own, _)| own.pod_uid.clone());
    namespaces.judge(uids.collect()).await;
    containers.retain(|(container, _)| namespaces.has(&container.pod_uid));

    let problem = if containers.is_empty() {
        instance.unknown_instance(query)
    } else {
        request.unknown_container(&containers)
    };
    containers.retain(|(container, _)| request.wants(container));
    if options.follow {
        if let Some(problem) = problem {
            say(
                &out,
                Output::Warning(format!("{problem}. Waiting for new Pods")),
            )
            .await;
        }
        return follow::run(request, namespaces, containers, &out).await;
    }
    if let Some(problem) = problem {
        return Err(problem);
    }

    let why_none = match containers.len() {
        0 => "has no Pods",
        _ if options.previous => "has no container that has restarted",
        _ => "has no container that has started",
    };
    containers.retain(|(_, run)| {
        if options.previous {
            run.has_previous
        } else {
            run.has_log
        }
    });
    if containers.is_empty() {
        say(&out, Output::Note(format!("{} {why_none}", query.id))).await;
    }
    read_in_turn(cluster, containers, *options, &out).await
}

/// A log that cannot be read does not hide the others.
async fn read_in_turn(
    cluster: &Cluster,
    containers: Vec<(Container, Run)>,
    options: LogOptions,
    out: &Sender<Output>,
) -> Result<(), Failure> {
    // Tasks, so that a log goes on opening while a slow reader holds up the one before it.
    let start = |(container, _): (Container, Run)| {
        let cluster = cluster.clone();
        tokio::spawn(async move { (container.open(&cluster, options).await, Arc::new(container)) })
    };
    let mut logs = stream::iter(containers).map(start).buffered(OPENED_AHEAD);
    let mut failures = Vec::new();
    while let Some(Ok((log, container))) = logs.next().await {
        let copy = async {
            let mut log = log?;
            while let Some(line) = log.next().await? {
                say(out, Output::Line(container.clone(), text_of(&line))).await;
            }
            Ok::<_, ApiError>(())
        };
        match copy.await {
            Err(error) if !error.is_not_found() => failures.push(container.failure(error)),
            _ => {}
        }
    }
    Failure::first_of(failures, 3)
}

impl Request<'_> {
    fn wants(&self, container: &Container) -> bool {
        self.container.is_none_or(|name| name == container.name)
    }

    fn unknown_container(&self, containers: &[(Container, Run)]) -> Option<Failure> {
        let (wanted, id) = (self.container?, self.query.id);
        let names: BTreeSet<_> = containers.iter().map(|(own, _)| &*own.name).collect();
        (!names.contains(wanted)).then(|| {
            let names = some_of(names);
            let message = format!("no Pod of {id} has a container {wanted}: they have {names}");
            Failure::new(Reason::NotFound, message)
        })
    }
}

impl Container {
    async fn open(&self, cluster: &Cluster, options: LogOptions) -> Result<LogStream, ApiError> {
        (cluster.open_log(&self.namespace, &self.pod, &self.name, options)).await
    }

    fn failure(&self, cause: impl Into<Failure>) -> Failure {
        let Self { namespace, pod, .. } = self;
        let subject = format!("container {} of Pod {namespace}/{pod}", self.name);
        cause
            .into()
            .about(format!("cannot read the log of {subject}"))
    }
}

fn text_of(line: &[u8]) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line)).into_owned()
}

/// A reader that has left drops the work too, so there is nothing to do about it here.
async fn say(out: &Sender<Output>, output: Output) {
    out.send(output).await.ok();
}
