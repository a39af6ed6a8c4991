//! How `exec` names an instance: a user impersonates themselves, with the instance's ID as an extra.
//!
//! The printed role allows `impersonate` on the caller's own names and on one ID. There is no general
//! role, because whoever may impersonate any name is an administrator. A ServiceAccount's own name is
//! granted by a Role in its namespace, since a ClusterRole would cover every account of that name.

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::{ApiError, Cluster, Write};
use crate::model::{
    Failure, InstanceId, ObjectExt, Reason, Resource, hex_digest, names::IDENTITY_CLAIM,
};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Verb, group, resource, and whether it is asked in a namespace. An authorizer other than RBAC
/// cannot list what it allows, so these stand for the usual levels of access.
const SAMPLE_RIGHTS: [(&str, &str, &str, bool); 9] = [
    ("create", "apps", "deployments", true),
    ("create", "", "configmaps", true),
    ("create", "", "secrets", true),
    ("create", RBAC, "rolebindings", true),
    ("get", "", "pods", true),
    ("create", "", "namespaces", false),
    (
        "create",
        "apiextensions.k8s.io",
        "customresourcedefinitions",
        false,
    ),
    ("*", "*", "*", true),
    ("*", "*", "*", false),
];

/// Whom to impersonate.
#[derive(Debug)]
pub struct Impersonation {
    pub id: InstanceId,
    pub user: String,
    /// Without the groups that the API server adds by itself.
    pub groups: Vec<String>,
    /// Whether the user has a UID or extras, which are not passed on.
    pub drops_details: bool,
}

/// The right to impersonate one name.
struct Right<'a> {
    group: &'a str,
    resource: &'a str,
    subresource: &'a str,
    namespace: &'a str,
    name: &'a str,
}

impl Impersonation {
    /// For whoever `cluster` is signed in as.
    pub async fn of(cluster: &Cluster, id: InstanceId) -> Result<Self, Failure> {
        let asked = ask(
            cluster,
            "authentication.k8s.io/v1",
            "SelfSubjectReview",
            json!({}),
        )
        .await;
        let review = asked.map_err(|error| Failure::from(error).about("cannot ask who you are"))?;
        Ok(Self::new(&review["status"]["userInfo"], id))
    }

    fn new(user_info: &Value, id: InstanceId) -> Self {
        let user = user_info.text("/username").to_owned();
        let groups = user_info.items("/groups").iter().filter_map(Value::as_str);
        let is_sent = |group: &&str| account(&user).is_none() && *group != "system:authenticated";
        let groups = groups.filter(is_sent).map(str::to_owned).collect();
        let drops_details = user_info.get("uid").or(user_info.get("extra")).is_some();
        Self {
            id,
            user,
            groups,
            drops_details,
        }
    }

    /// Names every right that `caller` lacks for this impersonation.
    pub async fn check(&self, caller: &Cluster) -> Result<(), Failure> {
        let reviews = self.rights().map(|right| async move {
            let attributes = json!({
                "verb": "impersonate", "group": right.group, "resource": right.resource,
                "subresource": right.subresource, "namespace": right.namespace, "name": right.name,
            });
            let is_allowed = may(caller, &attributes).await?;
            Ok::<_, ApiError>((!is_allowed).then(|| format!("{} {:?}", right.path(), right.name)))
        });
        let missing: Vec<_> = try_join_all(reviews).await?.into_iter().flatten().collect();
        if missing.is_empty() {
            return Ok(());
        }
        let (missing, id) = (missing.join(", "), &self.id);
        let message = format!(
            "you may not impersonate {missing}: have an administrator apply the output of `earmark exec {id} --print-role`"
        );
        Err(Failure::new(Reason::Forbidden, message))
    }

    /// The rights, of a sample, that the user has `outside` and lacks `inside` the impersonation. EKS
    /// grants its access policies by a user's extras.
    pub async fn lost_rights(
        outside: &Cluster,
        inside: &Cluster,
        namespace: &str,
    ) -> Result<Vec<String>, ApiError> {
        let reviews = SAMPLE_RIGHTS.map(|(verb, group, resource, is_namespaced)| async move {
            let namespace = if is_namespaced { namespace } else { "" };
            let attributes =
                json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace});
            let is_lost = !may(inside, &attributes).await? && may(outside, &attributes).await?;
            let action = if verb == "*" {
                "do everything".to_owned()
            } else {
                format!("{verb} {resource}")
            };
            let place = if is_namespaced {
                namespace
            } else {
                "the cluster"
            };
            Ok::<_, ApiError>(is_lost.then(|| format!("{action} in {place}")))
        });
        Ok(try_join_all(reviews).await?.into_iter().flatten().collect())
    }

    /// Roles and bindings that allow this impersonation only. A ServiceAccount's own name is
    /// granted by a Role: in a ClusterRole it would cover that name in every namespace.
    pub fn role(&self) -> Vec<Value> {
        let name = format!(
            "earmark-exec-{}-{}",
            self.id,
            hex_digest(self.user.as_bytes(), 12)
        );
        let account = account(&self.user);
        let subject = match account {
            Some((namespace, name)) => {
                json!({"kind": "ServiceAccount", "namespace": namespace, "name": name})
            }
            None => json!({"apiGroup": RBAC, "kind": "User", "name": self.user}),
        };
        let scopes = [
            Some(("ClusterRole", "")),
            account.map(|(namespace, _)| ("Role", namespace)),
        ];
        let pairs = scopes.into_iter().flatten().map(|(kind, namespace)| {
            let mut metadata = json!({"name": name});
            if !namespace.is_empty() {
                metadata["namespace"] = namespace.into();
            }
            let rights = self.rights().filter(|right| right.namespace == namespace);
            let rules: Vec<_> = rights.map(|right| right.rule()).collect();
            let api_version = format!("{RBAC}/v1");
            [
                json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}),
                json!({
                    "apiVersion": api_version, "kind": format!("{kind}Binding"), "metadata": metadata,
                    "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": [subject],
                }),
            ]
        });
        pairs.flatten().collect()
    }

    fn rights(&self) -> impl Iterator<Item = Right<'_>> {
        let core = |resource, namespace, name| Right {
            group: "",
            resource,
            subresource: "",
            namespace,
            name,
        };
        let user = match account(&self.user) {
            Some((namespace, name)) => core("serviceaccounts", namespace, name),
            None => core("users", "", &self.user),
        };
        let groups = self
            .groups
            .iter()
            .map(move |group| core("groups", "", group));
        let extra = Right {
            group: "authentication.k8s.io",
            subresource: IDENTITY_CLAIM,
            ..core("userextras", "", self.id.as_str())
        };
        [user].into_iter().chain(groups).chain([extra])
    }
}

impl Right<'_> {
    fn path(&self) -> String {
        match self.subresource {
            "" => self.resource.to_owned(),
            subresource => format!("{}/{subresource}", self.resource),
        }
    }

    fn rule(&self) -> Value {
        json!({
            "apiGroups": [self.group], "resources": [self.path()],
            "resourceNames": [self.name], "verbs": ["impersonate"],
        })
    }
}

/// A ServiceAccount's namespace and name.
fn account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?.split_once(':')
}

async fn may(cluster: &Cluster, attributes: &Value) -> Result<bool, ApiError> {
    let review = json!({"spec": {"resourceAttributes": attributes}});
    let answer = ask(
        cluster,
        "authorization.k8s.io/v1",
        "SelfSubjectAccessReview",
        review,
    );
    Ok(answer.await?["status"]["allowed"] == true)
}

async fn ask(
    cluster: &Cluster,
    api_version: &str,
    kind: &str,
    review: Value,
) -> Result<Value, ApiError> {
    let resource = Resource::new(
        api_version,
        kind,
        &format!("{}s", kind.to_lowercase()),
        false,
    );
    cluster
        .create(&resource, &review, Write::by("earmark"))
        .await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A rule with no `resourceNames` would allow every name.
    #[test]
    fn a_user_without_groups_gets_no_rule_for_groups() {
        let user = json!({"username": "a", "uid": "1", "groups": ["system:authenticated"]});
        let role = Impersonation::new(&user, "web".parse().unwrap()).role();
        let rules = role[0].items("/rules").iter();
        let granted: Vec<_> = rules
            .map(|rule| json!([rule["resources"], rule["resourceNames"]]))
            .collect();
        let extra = json!([["userextras/earmark.dev/instance"], ["web"]]);
        assert_eq!(granted, [json!([["users"], ["a"]]), extra]);
    }
}
