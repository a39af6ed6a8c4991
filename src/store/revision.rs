//! A revision as Secrets beside the record: JSON, gzipped, and cut into pieces. The pieces are
//! written before the record lists the revision, and removed after it has stopped to.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{
    pieces::{Codec, Damage, PIECE_SIZE},
    record,
};
use crate::{
    cluster::{ApiError, Cluster, Write},
    model::{
        Failure, Kind, ObjectExt, Reason,
        marks::helm_storage_name,
        record::Record,
        revision::{Revision, RevisionInfo},
    },
};

const FORMAT: u32 = 1;
const TYPE: &str = "earmark.dev/revision";
const RESERVATION_TYPE: &str = "earmark.dev/reserved-release";
const FORMAT_ANNOTATION: &str = "earmark.dev/format";
const PIECE_KEY: &str = "revision.json.gz";
const CODEC: Codec = Codec {
    allowance: 32 << 20,
};
const MAX_PIECES: usize = 1000;

/// Not the instance's own manager, for which the webhook would label the Secrets.
const MANAGER: &str = "earmark";

fn names(record: &Record, revision: u64, pieces: usize) -> Vec<String> {
    let head = Record::name(&record.instance);
    let name = |piece| format!("{head}-r{revision}-{piece}");
    (1..=pieces.min(MAX_PIECES)).map(name).collect()
}

pub fn encode(revision: &Revision<impl serde::Serialize>) -> Result<Vec<u8>, Failure> {
    CODEC.pack(revision)
}

/// Writes what [`encode`] gave, and returns the number of pieces.
pub async fn save(
    cluster: &Cluster,
    record: &Record,
    revision: u64,
    bytes: &[u8],
) -> Result<usize, ApiError> {
    let pieces = bytes.chunks(PIECE_SIZE);
    let mut writes = Vec::new();
    for (name, piece) in names(record, revision, pieces.len())
        .into_iter()
        .zip(pieces)
    {
        let metadata = json!({
            "name": name,
            "namespace": record.namespace,
            "labels": record::labels(&record.instance),
            "annotations": {FORMAT_ANNOTATION: FORMAT.to_string()},
        });
        writes.push(async move {
            let data = json!({PIECE_KEY: BASE64.encode(piece)});
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": TYPE, "data": data});
            cluster.apply::<crate::model::Stub>(Kind::Secret.resource(), &secret, Write::by(MANAGER)).await
        });
    }
    Ok(try_join_all(writes).await?.len())
}

pub async fn load(
    cluster: &Cluster,
    record: &Record,
    info: &RevisionInfo,
) -> Result<Revision, Failure> {
    let about = |failure: Failure| {
        failure.about(format!("revision {} of {}", info.revision, record.instance))
    };
    let damaged = |cause: &str| {
        about(Failure::new(
            Reason::Invalid,
            format!("it is damaged: {cause}. Use another one, or apply the manifests again"),
        ))
    };
    let mut bytes = Vec::new();
    for name in names(record, info.revision, info.pieces) {
        let secret = cluster
            .get::<Value>(Kind::Secret.resource(), &record.namespace, &name)
            .await;
        let secret = secret.map_err(|error| about(error.into()))?;
        let secret = secret.ok_or_else(|| {
            damaged(&format!(
                "the Secret {}/{name} is missing",
                record.namespace
            ))
        })?;
        if secret
            .annotation(FORMAT_ANNOTATION)
            .and_then(|format| format.parse().ok())
            > Some(FORMAT)
        {
            return Err(about(Failure::new(
                Reason::Invalid,
                "it has a newer format: upgrade earmark",
            )));
        }
        let piece = secret["data"][PIECE_KEY].text("");
        BASE64
            .decode_vec(piece, &mut bytes)
            .map_err(|_| damaged("a piece is not base64"))?;
    }
    CODEC.unpack(&bytes).map_err(|damage| match damage {
        Damage::TooLarge | Damage::TooDense => damaged(&damage.to_string()),
        // The error's own text can quote a Secret's value.
        Damage::Unreadable(_) => damaged("its content cannot be read"),
    })
}

/// The UID of a revision's first Secret, which only those who may read Secrets can know.
pub async fn uid(
    cluster: &Cluster,
    record: &Record,
    info: &RevisionInfo,
) -> Result<Option<String>, ApiError> {
    let name = names(record, info.revision, 1).concat();
    let secret =
        cluster.get::<crate::model::Stub>(Kind::Secret.resource(), &record.namespace, &name);
    Ok(secret.await?.map(|secret| secret.metadata.uid))
}

/// Takes the name of the Secret that Helm creates first when it installs `release`, which then fails.
pub async fn reserve(cluster: &Cluster, record: &Record, release: &str) -> Result<(), ApiError> {
    let metadata = json!({
        "name": helm_storage_name(release, 1),
        "namespace": record.namespace,
        "labels": record::labels(&record.instance),
    });
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": RESERVATION_TYPE});
    let created =
        cluster.create::<crate::model::Stub>(Kind::Secret.resource(), &secret, Write::by(MANAGER));
    match created.await {
        Err(error) if !error.is_conflict() => Err(error),
        _ => Ok(()),
    }
}

/// Removes the Secrets of the revisions that the record does not list.
pub async fn sweep(cluster: &Cluster, record: &Record) -> Result<(), ApiError> {
    let listed = record.revisions.iter();
    let listed: Vec<_> = listed
        .flat_map(|info| names(record, info.revision, info.pieces))
        .chain(
            record
                .reserved_release
                .iter()
                .map(|release| helm_storage_name(release, 1)),
        )
        .collect();
    record::sweep(
        cluster,
        Kind::Secret,
        &record.namespace,
        &record.instance,
        &listed,
    )
    .await
}

/// The caller, as the API server names them.
pub async fn user(cluster: &Cluster) -> String {
    const VERSION: &str = "authentication.k8s.io/v1";
    let resource =
        crate::model::Resource::new(VERSION, "SelfSubjectReview", "selfsubjectreviews", false);
    let review = json!({"apiVersion": VERSION, "kind": "SelfSubjectReview"});
    let answer = cluster
        .create::<Value>(&resource, &review, Write::by(MANAGER))
        .await;
    answer.map_or("unknown".to_owned(), |review| {
        review.text("/status/userInfo/username").to_owned()
    })
}
