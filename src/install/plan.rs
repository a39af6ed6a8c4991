//! What `install` is told, what the cluster has, and what follows from the two.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    Installation, Registration, Stored, WebhookUrl, helm,
    installation::SERVER,
    manifests::{self, DISCOVERED_ROLE, IMAGE_POINTER},
};
use crate::{
    cluster::Cluster,
    model::{
        Failure, Kind, ObjectExt, Reason, SettingsLayer,
        names::{LABEL_KEY_ANNOTATION, SETTINGS_CONFIG_MAP, SETTINGS_KEY, SYSTEM_NAMESPACE},
    },
};

/// The ClusterRole that still has the label key when the namespace and the registration are gone.
pub const KEY_HOLDER: &str = "earmark-settings";
const NO_IMAGE: &str = "no image of earmark is published. Build one from its source with `docker build -t REGISTRY/earmark:TAG .`, push it and pass it as --image; or pass --url https://HOST:PORT and run `earmark serve` there";

/// What `install` is told. Whatever is left out stays as it is.
#[derive(Debug, Default)]
pub struct Request {
    pub settings: SettingsLayer,
    pub image: Option<String>,
    pub url: Option<WebhookUrl>,
    pub port: Option<u16>,
    pub fail_open: Option<bool>,
    pub explicit_rules: Option<bool>,
    pub readers_group: Option<String>,
    pub force: bool,
}

/// What a cluster has before `install`.
#[derive(Debug, Default)]
pub struct Present {
    pub stored: Stored,
    pub deployment: Option<Value>,
    /// The API groups whose objects can be owners, but for the core group, which holds the Secrets.
    groups: BTreeSet<String>,
    has_discovered_role: bool,
    /// The label key as [`KEY_HOLDER`] remembers it.
    pub remembered_key: Option<String>,
}

impl Present {
    pub async fn read(cluster: &Cluster) -> Result<Self, Failure> {
        let (stored, deployment, role, holder, catalog) = futures::try_join!(
            Stored::read(cluster),
            cluster.get(Kind::Deployment.resource(), SYSTEM_NAMESPACE, SERVER),
            cluster.get::<Value>(Kind::ClusterRole.resource(), "", DISCOVERED_ROLE),
            cluster.get::<Value>(Kind::ClusterRole.resource(), "", KEY_HOLDER),
            cluster.discover(),
        )?;
        let has_discovered_role = role.is_some();
        let role = role.unwrap_or_default();
        let was_granted = |group: &&str| role.items("/rules/0/apiGroups").contains(&json!(group));
        let served = catalog
            .stored()
            .map(|resource| resource.kind.group.as_str());
        let groups = served.chain(catalog.groups_down().filter(was_granted));
        let groups = groups
            .filter(|group| !group.is_empty())
            .map(str::to_owned)
            .collect();
        Ok(Self {
            stored,
            deployment,
            groups,
            has_discovered_role,
            remembered_key: holder
                .and_then(|role| role.annotation(LABEL_KEY_ANNOTATION).map(str::to_owned)),
        })
    }
}

#[derive(Debug)]
pub struct Plan {
    pub installation: Installation,
    pub objects: Vec<Value>,
    /// What ran a server that is now to run elsewhere.
    pub obsolete: Vec<Value>,
    pub before: Option<Installation>,
    pub warnings: Vec<String>,
}

impl Plan {
    /// What to write. Of a Helm release, that is less than the whole.
    pub fn new(request: &Request, present: &Present) -> Result<Self, Failure> {
        let mut plan = Self::whole(request, present)?;
        let Self {
            objects, warnings, ..
        } = &mut plan;
        if let Some(member) = present
            .deployment
            .as_ref()
            .filter(|live| helm::is_in_a_release(live))
        {
            warnings.push("Helm installed earmark: put the same change in the chart's values, or a later `helm upgrade` can undo it".to_owned());
            // The chart's values shape these, and `install` does not know them.
            let changes_the_server = request.image.is_some() || request.port.is_some();
            objects.retain(|object| match object.name() {
                DISCOVERED_ROLE => present.has_discovered_role,
                _ => changes_the_server || !manifests::runs_the_server(object),
            });
            (objects.iter_mut())
                .filter(|object| {
                    !manifests::runs_the_server(object) && !object.group_kind().is(Kind::Namespace)
                })
                .for_each(|object| helm::add_to_release(object, member));
        }
        Ok(plan)
    }

    pub fn whole(request: &Request, present: &Present) -> Result<Self, Failure> {
        let mut warnings = Vec::new();
        let before = installed(present, request.force, &mut warnings)?;
        let mut installation = changed(before.as_ref(), request)?;
        let config_map = present.stored.with_key_in_force().unwrap_or_default();
        // `changed` has refused a change that is not meant. A server may yet follow an earlier one.
        let mut former = BTreeSet::from_iter(
            config_map
                .annotation(LABEL_KEY_ANNOTATION)
                .map(str::to_owned),
        );
        former.extend((before.iter()).map(|before| before.settings.clone().resolve().label_key));
        former.remove(&installation.settings.clone().resolve().label_key);
        if !former.is_empty() {
            installation.replace_label_key = Vec::from_iter(former).join(" ");
        }
        let running = (present.deployment.as_ref()).map(|live| live.text(IMAGE_POINTER));
        let image = request.image.as_deref().or(running);
        if image.is_none() && installation.url.is_none() {
            return Err(Failure::bad_input(NO_IMAGE));
        }
        let (mut obsolete, mut objects): (Vec<_>, _) =
            manifests::objects(&installation, image.unwrap_or_default(), &present.groups)?
                .into_iter()
                .partition(|object| {
                    installation.url.is_some() && manifests::runs_the_server(object)
                });
        for object in objects
            .iter_mut()
            .filter(|object| object.group_kind().is(Kind::Deployment))
        {
            manifests::keep_size(object, present.deployment.as_ref());
        }
        obsolete.retain(|_| running.is_some());
        Ok(Self {
            installation,
            objects,
            obsolete,
            before,
            warnings,
        })
    }
}

/// The installation as it stands, if there is one.
fn installed(
    present: &Present,
    force: bool,
    warnings: &mut Vec<String>,
) -> Result<Option<Installation>, Failure> {
    let stored = &present.stored;
    let lost = format!("ConfigMap {SYSTEM_NAMESPACE}/{SETTINGS_CONFIG_MAP} was deleted or emptied");
    if stored.recovered.is_some() {
        warnings.push(format!(
            "{lost}: the settings come from their copy on the registration"
        ));
    }
    let registration = stored.registration.as_ref();
    let only_the_key = registration
        .filter(|_| stored.config_map().is_none())
        .and_then(Registration::label_key_alone);
    if only_the_key.is_some() {
        warnings.push(format!(
            "{lost}, and there is no copy: the label key comes from the registration's entries. Give the other settings again"
        ));
    }
    warnings.extend(stored.unconfirmed_key());
    let remembered = (present.remembered_key.as_ref())
        .map(|key| json!({"data": {SETTINGS_KEY: json!({"labelKey": key}).to_string()}}));
    let config_map = stored.with_key_in_force().or(only_the_key).or(remembered);
    match config_map.as_ref().map(Installation::stored_in) {
        Some(Err(_)) if force => Ok(None),
        read => read.transpose().map_err(|error| {
            Failure::bad_input(format!(
                "{error}. With --force, install starts from the defaults"
            ))
        }),
    }
}

fn changed(before: Option<&Installation>, request: &Request) -> Result<Installation, Failure> {
    let kept = before.cloned().unwrap_or_default();
    let old_key = kept.settings.clone().resolve().label_key;
    let installation = Installation {
        settings: request.settings.clone().over(kept.settings),
        url: (request.url.clone().or(kept.url)).filter(|_| request.image.is_none()),
        port: request.port.unwrap_or(kept.port),
        fail_open: request.fail_open.unwrap_or(kept.fail_open),
        explicit_rules: request.explicit_rules.unwrap_or(kept.explicit_rules),
        readers_group: request.readers_group.clone().unwrap_or(kept.readers_group),
        ..kept
    };
    let key = installation.settings.clone().resolve().label_key;
    if before.is_some() && key != old_key && !request.force {
        return Err(Failure::refusal(
            Reason::Conflict,
            format!(
                "earmark is installed with the label key {old_key}. Under {key} the objects that are labelled now would belong to no instance: pass --force to change it all the same"
            ),
        ));
    }
    match (&installation.url, request.port) {
        (Some(url), Some(_)) => Err(Failure::bad_input(format!(
            "--port is for a server in the cluster, and this one runs at {url}: change its port with --url, or move it with --image"
        ))),
        _ => Ok(installation),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_given_is_kept() {
        let before = Installation {
            port: 10250,
            explicit_rules: true,
            fail_open: true,
            ..Default::default()
        };
        let upgrade = Request {
            image: Some("earmark:2".into()),
            ..Default::default()
        };
        assert_eq!(changed(Some(&before), &upgrade), Ok(before.clone()));
        let undo = Request {
            port: Some(8443),
            explicit_rules: Some(false),
            fail_open: Some(false),
            ..Default::default()
        };
        assert_eq!(changed(Some(&before), &undo), Ok(Installation::default()));
    }
}
