//! Dry runs, so that `install` does not stop half-way. A server adds the real entries later, and
//! could only log a refusal.

use serde_json::Value;

use super::{
    Installation, Registration, manifests,
    setup::{MANAGER, despite_conflicts},
};
use crate::{
    cluster::{ApiError, Cluster, Write},
    model::{Failure, ObjectExt, Reason, Stub},
};

/// An object whose namespace or role is still to come cannot be tried, and passes.
pub async fn try_objects(cluster: &Cluster, objects: &[Value]) -> Result<(), Failure> {
    for object in objects {
        let (resource, write) = (
            manifests::resource_of(object),
            Write::by(MANAGER).dry_run(true),
        );
        let tried = cluster.apply::<Stub>(&resource, object, write).await;
        let refusal = tried
            .err()
            .filter(|error| matches!(error.reason, Reason::Forbidden | Reason::Invalid));
        let Some(error) = refusal else {
            continue;
        };
        let mut message = format!(
            "nothing was written, since the cluster refuses {}: {error}",
            object.reference()
        );
        if object.text("/subjects/0/kind") == "Group" {
            let group = object.text("/subjects/0/name");
            message += &format!(
                ". If it forbids bindings to {group}, as GKE can, name a group that holds your users with --readers-group"
            );
        }
        return Err(Failure::refusal(error.reason, message));
    }
    Ok(())
}

/// It is a refusal if `--explicit-rules` is the cure.
pub async fn try_entries(cluster: &Cluster, installation: &Installation) -> Result<(), Failure> {
    let Err(error) = dry_run(cluster, installation).await else {
        return Ok(());
    };
    let explicit = Installation {
        explicit_rules: true,
        ..installation.clone()
    };
    let is_verdict = matches!(error.reason, Reason::Forbidden | Reason::Invalid);
    if is_verdict && !installation.explicit_rules && dry_run(cluster, &explicit).await.is_ok() {
        return Err(Failure::refusal(
            error.reason,
            format!(
                "the cluster refuses webhook rules with `*`, as GKE Autopilot does, and accepts them spelled out: run `earmark install` with --explicit-rules. The API server said: {error}"
            ),
        ));
    }
    Err(
        Failure::from(error).about(match (is_verdict, installation.explicit_rules) {
            (true, false) => "the cluster refuses earmark's entries, with --explicit-rules too",
            (true, true) => "the cluster refuses earmark's entries",
            (false, _) => "cannot try earmark's entries in a dry run",
        }),
    )
}

async fn dry_run(cluster: &Cluster, installation: &Installation) -> Result<(), ApiError> {
    let (settings, target) = (
        installation.settings.clone().resolve(),
        installation.client_config(),
    );
    let entries = (installation.entries(cluster, &settings, &target, true)).await?;
    let write = Write::by(MANAGER).dry_run(true);
    despite_conflicts(|| async {
        match Registration::read(cluster).await? {
            Some(live) => (live.with_entries(entries.clone()).write(cluster, write))
                .await
                .map(drop),
            None => Registration::try_creating(cluster, entries.clone(), MANAGER).await,
        }
    })
    .await
}
