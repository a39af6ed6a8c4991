//! What Helm's stored releases say of a census. Helm leaves no mark on a hook or on a chart's CRD,
//! and its marks outlive the release and are copied with the object.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::{StreamExt, stream};
use serde::Deserialize;

use super::{Census, Node};
use crate::{
    cluster::Shape,
    helm,
    inspect::releases::{Releases, release_of},
    model::{
        InstanceId, Kind, Live, ObjectKey, Settings,
        marks::{self, HELM_HOOK, Rank},
    },
    relabel::{Modes, Site, steps::Hold},
};

/// Each may be a megabyte.
const RELEASES_AT_ONCE: usize = 4;

/// The release that an object without Helm's marks is a part of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub id: InstanceId,
    /// The one that it installs into.
    pub namespace: String,
}

/// Helm's Secret or ConfigMap. Read as plain JSON, a Secret would be remembered, to be scrubbed
/// from messages. No message quotes this one.
#[derive(Clone, Deserialize)]
struct Storage {
    data: StorageData,
}

#[derive(Clone, Deserialize)]
struct StorageData {
    release: String,
}

impl Shape for Storage {
    fn own_name(&self) -> &str {
        ""
    }
}

/// A release and all that it lists. `None` if it could not be read.
type Contents = Option<(Release, HashSet<ObjectKey>)>;

impl Census {
    /// Whether anything in reach can be attributed only by a stored release.
    pub fn needs_releases(&self, settings: &Settings) -> bool {
        (self.nodes.iter()).any(|node| node.in_reach && lacks_marks(node, settings))
    }

    /// Gives hooks, CRDs and Helm's storage their release, and doubts an ID that names a release
    /// to which the object does not belong.
    pub async fn read_releases(&mut self, site: &Site<'_>, namespace: Option<&str>, modes: &Modes) {
        let settings = site.settings;
        let is_concerned =
            |node: &Node| release_of(&node.item.metadata).is_some() || lacks_marks(node, settings);
        if !modes.is_auto_anywhere() || !self.nodes.iter().any(is_concerned) {
            return;
        }
        let releases = Releases::list(site.cluster, namespace).await;
        let contents = self.read_contents(site, namespace, &releases).await;
        let mut listers = HashMap::<_, Vec<_>>::new();
        for (release, keys) in contents.values().flatten() {
            for key in keys {
                listers.entry(key).or_default().push(release);
            }
        }
        for node in &mut self.nodes {
            let listers = listers.get(&node.item.key()).map_or(&[][..], Vec::as_slice);
            if let Some(place) = stored_as(node) {
                match contents.get(&place) {
                    Some(Some((release, _))) => node.release = Some(release.clone()),
                    // A guess could move it out of its instance.
                    Some(None) => node.in_reach = false,
                    None => {}
                }
            } else if lacks_marks(node, settings) {
                // Two charts that bring the same CRD share it.
                if let [only] = listers {
                    node.release = Some((*only).clone());
                }
            } else {
                let held = node.meant_id(settings);
                node.was_taken_over = release_of(&node.item.metadata).is_some()
                    && listers.iter().any(|own| Some(own.id.as_str()) == held);
                node.doubt = doubt(node, &releases, &contents, listers, settings);
            }
        }
    }

    /// Reads the releases whose contents could change an answer, by their place of storage.
    async fn read_contents(
        &self,
        site: &Site<'_>,
        scope: Option<&str>,
        releases: &Releases,
    ) -> BTreeMap<(String, String), Contents> {
        let mut at_home = HashSet::new();
        // Those that an object names from another namespace, or by an ID that its marks contradict.
        let mut in_doubt = HashSet::new();
        let mut has_unmarked = false;
        for node in &self.nodes {
            let Some(release) = release_of(&node.item.metadata) else {
                has_unmarked |= stored_as(node).is_none() && lacks_marks(node, site.settings);
                continue;
            };
            if is_abroad(node, release.1) {
                in_doubt.insert(release);
            } else {
                at_home.insert(release);
            }
            let held = node
                .meant_id(site.settings)
                .and_then(|id| id.rsplit_once('.'));
            in_doubt.extend(held.filter(|held| *held != release));
        }
        // Flux can store a release outside the namespace that it installs into.
        let is_wanted = |(namespace, name, _): &(&str, &str, &[Live])| {
            let is_in_scope = scope.is_none_or(|scope| scope == *namespace);
            in_doubt.contains(&(*name, *namespace))
                || (is_in_scope && (has_unmarked || !at_home.contains(&(*name, *namespace))))
        };
        let reads = releases.current().filter(is_wanted);
        let reads = reads.map(|(namespace, name, revisions)| async move {
            let place = (namespace.to_owned(), name.to_owned());
            (place, read(site, name, revisions).await)
        });
        let reads = stream::iter(reads).buffer_unordered(RELEASES_AT_ONCE);
        reads.collect().await
    }
}

/// Whether only a stored release can tell whose it is. Its own labels allow a guess at most.
fn lacks_marks(node: &Node, settings: &Settings) -> bool {
    let metadata = &node.item.metadata;
    let is_helms = metadata.annotation(HELM_HOOK).is_some() || node.item.kind() == Kind::Crd;
    let is_a_guess = |mark: marks::Application| {
        mark.rank == Rank::Weakest || (mark.tool == marks::HELM && release_of(metadata).is_none())
    };
    let mark = || marks::application(node.kind().pair(), &metadata.namespace, metadata, settings);
    stored_as(node).is_some() || (is_helms && mark().is_none_or(is_a_guess))
}

/// For Helm's storage: its namespace and the release's name.
fn stored_as(node: &Node) -> Option<(String, String)> {
    let metadata = &node.item.metadata;
    let name = metadata.label("name")?;
    marks::is_helm_storage(node.kind().pair(), metadata)
        .then(|| (metadata.namespace.clone(), name.to_owned()))
}

fn is_abroad(node: &Node, home: &str) -> bool {
    node.item.resource.namespaced && node.item.metadata.namespace != home
}

fn doubt(
    node: &Node,
    releases: &Releases,
    contents: &BTreeMap<(String, String), Contents>,
    listers: &[&Release],
    settings: &Settings,
) -> Option<Hold> {
    let metadata = &node.item.metadata;
    let (name, namespace) = release_of(metadata)?;
    let id = marks::qualified_id(name, namespace)?;
    let release = format!("{name} in namespace {namespace}");
    // Controllers copy their owner's marks, and the owner speaks for them.
    if node.id(settings) != Some(id.as_str())
        || node.record.is_some()
        || !metadata.owner_references.is_empty()
    {
        return None;
    }
    if releases.has_gone(metadata) {
        return Some(Hold::ReleaseGone(release));
    }
    let was_read = matches!(
        contents.get(&(namespace.into(), name.into())),
        Some(Some(_))
    );
    let is_listed = listers.iter().any(|lister| lister.id == id);
    (is_abroad(node, namespace) && was_read && !is_listed).then_some(Hold::NotInRelease(release))
}

async fn read(site: &Site<'_>, name: &str, revisions: &[Live]) -> Contents {
    let (mut keys, mut home) = (HashSet::new(), String::new());
    for revision in revisions {
        let place = &revision.metadata;
        let stored =
            (site.cluster).get::<Storage>(&revision.resource, &place.namespace, &place.name);
        let stored = stored.await.ok()??;
        let is_secret = revision.kind() == Kind::Secret;
        let objects;
        (home, objects) = helm::listed_objects(&stored.data.release, is_secret)?;
        for mut key in objects {
            let resource = site.catalog.preferred(&key.kind);
            if resource.is_ok_and(|resource| !resource.namespaced) {
                key.namespace.clear();
            } else if key.namespace.is_empty() {
                key.namespace.clone_from(&home);
            }
            keys.insert(key);
        }
    }
    let release = Release {
        id: marks::qualified_id(name, &home)?,
        namespace: home,
    };
    Some((release, keys))
}
