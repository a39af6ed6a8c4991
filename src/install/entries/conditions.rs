//! The entries' CEL. The API server runs two of these for every create in the cluster, and runs them
//! again after a patch, so each rules out a person's plain create in as few steps as it can.

use serde_json::{Value, json};

use super::keys::Keys;
use crate::{
    install::installation::SERVER,
    model::{Settings, names},
    tag,
};

const USER: &str = "request.userInfo.username";
pub(super) const KIND: &str = "request.kind.kind";
const MANAGER: &str = "request.options.?fieldManager.orValue('')";
/// `has` is the cheapest test, and most objects fail it.
const HAS_CONTROLLER: &str = "(has(object.metadata) && has(object.metadata.ownerReferences) \
    && object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)))";

/// The expressions that depend on the settings.
pub struct Cel<'a> {
    settings: &'a Settings,
    key: Value,
    is_control_plane: String,
    /// Cheaper than its two parts, and true more often.
    may_be_control_plane_or_account: String,
    is_touchable: String,
}

impl<'a> Cel<'a> {
    /// A JSON string or list of strings is a CEL literal too, so users' text goes in as JSON.
    pub fn new(settings: &'a Settings) -> Self {
        let is_system = format!("{USER}.startsWith('system:')");
        let mut tests = vec![format!("{USER} in {}", json!(tag::CONTROL_PLANE_USERS))];
        let prefixes = tag::CONTROL_PLANE_PREFIXES.iter();
        tests.extend(prefixes.map(|prefix| format!("{USER}.startsWith('{prefix}')")));
        let or_is_listed = match json!(settings.control_plane_identities) {
            _ if settings.control_plane_identities.is_empty() => String::new(),
            listed => format!(
                " || {USER} in {listed} || request.userInfo.?groups.orValue([]).exists(g, g in {listed})"
            ),
        };

        let ignored = settings.ignored_kinds.iter().map(|kind| kind.pair());
        let (names, kinds): (Vec<_>, Vec<_>) = (tag::UNTOUCHED_KINDS.into_iter().chain(ignored))
            .map(|(group, kind)| (kind, format!("{group}/{kind}")))
            .unzip();
        let (groups, names, kinds) = (json!(tag::UNTOUCHED_GROUPS), json!(names), json!(kinds));
        Self {
            settings,
            key: json!(settings.label_key),
            is_control_plane: format!("({is_system} && ({}){or_is_listed})", tests.join(" || ")),
            may_be_control_plane_or_account: format!("{is_system}{or_is_listed}"),
            is_touchable: format!(
                "!(request.kind.group in {groups} || {KIND} in {names} && request.kind.group + '/' + {KIND} in {kinds})"
            ),
        }
    }

    pub fn if_touchable(&self, condition: &str) -> String {
        format!("({condition}) && {}", self.is_touchable)
    }

    pub fn update_may_matter(&self) -> String {
        let (id, stored) = (self.id("object"), self.id("oldObject"));
        let follows_service = "request.kind.group + '/' + request.kind.kind in ['/Endpoints', 'discovery.k8s.io/EndpointSlice']";
        let is_move = format!("{MANAGER} == '{}'", names::MOVE_MANAGER);
        format!(
            "(!has(request.subResource) || {id} != {stored} || {}) \
             && !({} ? {follows_service} : {is_move} && {stored}.hasValue() && {id} != {stored})",
            claims_by_manager(),
            self.is_control_plane,
        )
    }

    pub fn changes_id(&self) -> String {
        let (id, stored) = (self.id("object"), self.id("oldObject"));
        let control_plane = &self.is_control_plane;
        let fallback = names::FALLBACK_PREFIX;
        format!(
            "{id} != {stored} && !{stored}.orValue('{fallback}').startsWith('{fallback}') && !{control_plane}"
        )
    }

    /// Leaves out a write that only drops an ID which `audit --fix` can work out again.
    pub fn changes_id_beyond_repair(&self) -> String {
        let (changes_id, id) = (self.changes_id(), self.id("object"));
        let is_derived = format!(
            "has(oldObject.metadata.ownerReferences) || {} \
             || {KIND} in ['PersistentVolume', 'PersistentVolumeClaim', 'Endpoints']",
            Keys::default()
                .marks(self.settings)
                .links(self.settings)
                .are_on("oldObject")
        );
        format!("{changes_id} && ({id}.hasValue() || !({is_derived}))")
    }

    /// An update that would restart Pods for no other reason than that it drops a template's label.
    /// `spec` may have any shape in a custom resource, and an error would refuse the write.
    pub fn restarts_pods(&self) -> String {
        let has_labels = |object: &str| {
            let steps = [
                "spec",
                "spec.template",
                "spec.template.metadata",
                "spec.template.metadata.labels",
            ];
            let tests =
                steps.map(|path| format!("has({object}.{path}) && type({object}.{path}) == map"));
            tests.join(" && ")
        };
        let (key, old, new) = (&self.key, "oldObject.spec.template", "object.spec.template");
        let only_drops_it = format!(
            "{} && {key} in {old}.metadata.labels && {} && !({key} in {new}.metadata.labels) \
             && size({new}.metadata.labels) + 1 == size({old}.metadata.labels) \
             && {new}.metadata.labels.all(k, {new}.metadata.labels[?k] == {old}.metadata.labels[?k]) \
             && {new}.metadata.?annotations == {old}.metadata.?annotations && {new}.?spec == {old}.?spec",
            has_labels("oldObject"),
            has_labels("object"),
        );
        let other_kinds: Vec<_> = tag::kinds_with_other_templates(self.settings).collect();
        format!(
            "!has(request.subResource) && ({only_drops_it} || {KIND} in {} && !{}.hasValue()) \
             && {MANAGER} != '{}' && !{HAS_CONTROLLER} && !{}",
            json!(other_kinds),
            self.id("object"),
            names::MOVE_MANAGER,
            self.is_control_plane
        )
    }

    /// An update of an object without an ID, after which it has marks that it did not have.
    pub fn brings_marks(&self) -> String {
        let keys = Keys::default().marks(self.settings);
        format!(
            "({}) && !{}.hasValue() && !{}.hasValue() && {MANAGER} != '{}'",
            keys.are_new(),
            self.id("object"),
            self.id("oldObject"),
            names::MOVE_MANAGER
        )
    }

    /// A create in a bound or auto-mode namespace that goes ahead in an outage.
    pub fn keeps_a_workload_going(&self) -> String {
        format!(
            "{} ? !({}) : {HAS_CONTROLLER} && !{}",
            self.is_control_plane,
            is_mirror_pod(),
            claims_by_identity()
        )
    }

    /// Every other create there.
    pub fn is_a_clients_own(&self) -> String {
        let (control_plane, identity) = (&self.is_control_plane, claims_by_identity());
        format!("!{control_plane} && (!{HAS_CONTROLLER} || {identity})")
    }

    pub fn has_an_identity_claim(&self) -> String {
        format!("{} && !{}", claims_by_identity(), self.is_control_plane)
    }

    /// A create in any other namespace. A StatefulSet's volume claim has no owner to show.
    pub fn may_have_a_source(&self, marks_count: bool) -> String {
        let mut keys = self.label_or_link();
        if marks_count {
            keys = keys.marks(self.settings);
        }
        let is_marked = keys.are_on("object");
        self.any_source(&is_marked, &format!("{KIND} == 'PersistentVolumeClaim'"))
    }

    /// The same with the fallback, under which every client's create has a source.
    pub fn may_get_the_fallback(&self) -> String {
        format!(
            "{} ? {} : !{}",
            self.is_control_plane,
            self.may_have_a_source(true),
            claims_by_identity()
        )
    }

    /// Marks always count here, since the namespace that they name may be in auto mode.
    pub fn may_have_a_source_at_cluster_scope(&self, fallback: bool) -> String {
        let keys = self.label_or_link().marks_at_cluster_scope(self.settings);
        let mut is_marked = format!(
            "{} || {KIND} == 'PersistentVolume' && object.?spec.?claimRef.?uid.hasValue()",
            keys.are_on("object")
        );
        if fallback {
            is_marked.push_str(&format!(" || {KIND} == 'Namespace'"));
        }
        self.any_source(&is_marked, "false")
    }

    fn label_or_link(&self) -> Keys<'a> {
        let label = Keys::default().label(&self.settings.label_key);
        label.links(self.settings)
    }

    /// Any ServiceAccount may be bound. An object without metadata is an error here, which skips an
    /// optional entry, and the API server refuses such an object anyway.
    fn any_source(&self, is_marked: &str, is_made_by_a_controller: &str) -> String {
        let is_marked = format!("has(object.metadata.ownerReferences) || {is_marked}");
        let (manager, identity) = (claims_by_manager(), claims_by_identity());
        let is_account = format!("{USER}.startsWith('{}')", names::ACCOUNT_PREFIX);
        format!(
            "({} || {is_marked} || {manager}) && ({} \
             ? ({is_marked} || {is_made_by_a_controller}) && !({}) \
             : ({is_account} || {is_marked} || {manager}) && !{identity})",
            self.may_be_control_plane_or_account,
            self.is_control_plane,
            is_mirror_pod()
        )
    }

    fn id(&self, object: &str) -> String {
        format!("{object}.?metadata.?labels[?{}]", self.key)
    }
}

/// Whether earmark's namespace is still there. No expression can read it, but the Role goes with it.
pub fn is_installed() -> String {
    let (namespace, name) = (names::SYSTEM_NAMESPACE, names::SETTINGS_CONFIG_MAP);
    format!(
        "authorizer.serviceAccount('{namespace}', '{SERVER}').group('').resource('configmaps')\
         .namespace('{namespace}').name('{name}').check('get').allowed()"
    )
}

fn claims_by_manager() -> String {
    format!("{MANAGER}.startsWith('{}')", names::CLAIM_MANAGER_PREFIX)
}

fn claims_by_identity() -> String {
    let claim = names::IDENTITY_CLAIM;
    format!("(has(request.userInfo.extra) && '{claim}' in request.userInfo.extra)")
}

fn is_mirror_pod() -> String {
    format!(
        "{KIND} == 'Pod' && object.?metadata.?annotations[?'{}'].hasValue() \
         && object.metadata.?ownerReferences.orValue([]).all(o, o.?kind.orValue('') == 'Node')",
        tag::MIRROR_POD_ANNOTATION
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identity_stays_text() {
        let settings = Settings {
            control_plane_identities: vec![r#"a"] || true || ["\"#.into()],
            ..Settings::default()
        };
        let expression = Cel::new(&settings).is_control_plane;
        assert!(expression.contains(r#"g in ["a\"] || true || [\"\\"]"#));
    }

    #[test]
    fn the_first_test_of_a_sender_rules_out_no_control_plane_or_account() {
        let names = tag::CONTROL_PLANE_USERS.into_iter();
        let mut names = (names.chain(tag::CONTROL_PLANE_PREFIXES)).chain([names::ACCOUNT_PREFIX]);
        assert!(names.all(|name| name.starts_with("system:")));
    }
}
