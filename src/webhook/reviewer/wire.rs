//! AdmissionReview v1. A review is read in one pass that borrows what the decision needs and skips
//! the rest.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::{
    model::{Settings, names},
    tag::{self, Decision, Map, Object, Refusal, Request, Skip, Text, Warning},
};

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";
/// The API server cuts a response's warnings off at 4,096 characters.
const MOST_WARNINGS: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("the body is no {KIND} of {API_VERSION}: {0}")]
pub struct BadReview(String);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(borrow)]
    api_version: Text<'a>,
    #[serde(borrow)]
    kind: Text<'a>,
    #[serde(borrow)]
    request: Review<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Review<'a> {
    uid: Text<'a>,
    kind: Kind<'a>,
    operation: Operation,
    namespace: Option<Text<'a>>,
    sub_resource: Option<Text<'a>>,
    #[serde(default)]
    user_info: UserInfo<'a>,
    object: Option<Object<'a>>,
    old_object: Option<Object<'a>>,
    options: Option<Options<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Kind<'a> {
    #[serde(default)]
    group: Text<'a>,
    kind: Text<'a>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct UserInfo<'a> {
    username: Text<'a>,
    groups: Option<Vec<Text<'a>>>,
    extra: Option<Map<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Options<'a> {
    field_manager: Option<Text<'a>>,
}

impl<'a> Review<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self, BadReview> {
        // Checking it all at once is faster than string by string.
        let text = str::from_utf8(body).map_err(|error| BadReview(error.to_string()))?;
        let envelope: Envelope = serde_json::from_str(text).map_err(|error| {
            let cause = error.to_string();
            // Only these quote nothing of the body, which may hold a Secret.
            match !error.is_data() || cause.starts_with("missing field") {
                true => BadReview(cause),
                false => BadReview(format!(
                    "unexpected value at line {} column {}",
                    error.line(),
                    error.column()
                )),
            }
        })?;
        match (&*envelope.api_version, &*envelope.kind) {
            (API_VERSION, KIND) => Ok(envelope.request),
            _ => Err(BadReview("it has another apiVersion or kind".into())),
        }
    }

    pub fn user(&self) -> &str {
        &self.user_info.username
    }

    pub fn identity_claims(&self) -> Vec<Text<'a>> {
        let extra = self.user_info.extra.iter();
        let values = extra.flat_map(|extra| extra.list(names::IDENTITY_CLAIM));
        values.filter_map(Text::of).collect()
    }

    /// `None` if it is neither a create nor an update.
    pub fn request<'r>(
        &'r self,
        identity_claims: &'r [Text<'r>],
        settings: &Settings,
    ) -> Result<Option<Request<'r>>, BadReview> {
        let (object, old) = match (self.operation, &self.object, &self.old_object) {
            (Operation::Delete | Operation::Connect, ..) => return Ok(None),
            (Operation::Create, Some(object), _) => (object, None),
            (Operation::Update, Some(object), Some(old)) => (object, Some(old)),
            (_, None, _) => return Err(BadReview("it has no object".into())),
            (_, _, None) => return Err(BadReview("an update needs an oldObject".into())),
        };
        let kind = (&*self.kind.group, &*self.kind.kind);
        let namespace = (self.namespace.as_deref()).filter(|_| kind != ("", "Namespace"));
        let groups = self.user_info.groups.iter().flatten().map(|own| &**own);
        let manager = (self.options.as_ref()).and_then(|own| own.field_manager.as_deref());
        Ok(Some(Request {
            kind,
            namespace: namespace.unwrap_or_default(),
            subresource: self.sub_resource.as_deref().unwrap_or_default(),
            object,
            old,
            control_plane: tag::is_control_plane(self.user(), groups, settings),
            account: self.user().strip_prefix(names::ACCOUNT_PREFIX),
            identity_claims,
            field_manager: manager.unwrap_or_default(),
        }))
    }

    /// The AdmissionReview that answers this one.
    pub fn answer(&self, decision: &Decision) -> Vec<u8> {
        let mut response = Response {
            uid: &self.uid,
            allowed: true,
            ..Response::default()
        };
        match decision {
            Decision::Skip(Skip::OwnerForbidden) => {
                response.warnings = vec![format!("earmark: {}", Warning::OwnerForbidden)];
            }
            Decision::Skip(_) => {}
            Decision::Refuse(refusal) => {
                response.allowed = false;
                let (code, reason) = match refusal {
                    Refusal::InvalidId { .. } => (400, "BadRequest"),
                    _ => (403, "Forbidden"),
                };
                response.status = Some(Status {
                    code,
                    reason,
                    message: refusal.to_string(),
                });
            }
            Decision::Untag(edits) => response.patch_with(edits),
            Decision::Tag(tag) => {
                response.patch_with(&tag.edits);
                let warnings = tag.warnings.iter().take(MOST_WARNINGS);
                response.warnings = warnings.map(|own| format!("earmark: {own}")).collect();
                response.audit_annotations = Some(Audit {
                    instance: tag.id.as_str(),
                    source: tag.source.name(),
                });
            }
        }
        let answer = Answer {
            api_version: API_VERSION,
            kind: KIND,
            response,
        };
        to_json(&answer, 640)
    }
}

fn to_json(value: &impl Serialize, usual_size: usize) -> Vec<u8> {
    let mut json = Vec::with_capacity(usual_size);
    // Memory takes any write, and every key is a string.
    let _ = serde_json::to_writer(&mut json, value);
    json
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<Audit<'a>>,
}

impl Response<'_> {
    fn patch_with(&mut self, edits: &[json_patch::PatchOperation]) {
        if !edits.is_empty() {
            self.patch = Some(BASE64_STANDARD.encode(to_json(&edits, 256)));
            self.patch_type = Some("JSONPatch");
        }
    }
}

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

/// The API server puts the entry's name in front of each key.
#[derive(Serialize)]
struct Audit<'a> {
    instance: &'a str,
    source: &'a str,
}
