//! A field that admission rewrites.

use super::hooks::hook;
use super::*;

#[test]
fn a_pinned_image_is_a_change_only_when_admission_pins_it_differently() {
    let cluster = Cluster::start_with(Options {
        api_server_flags: &[
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        ],
        audit: false,
    });
    let app = Instance::new(&cluster);
    let web = with(&deployment("web"), json!({"spec": {"replicas": 0}}));
    let image_of =
        |object: &Value| object["spec"]["template"]["spec"]["containers"][0]["image"].to_string();
    let pin = |digest: &str| {
        let patch = format!(
            "[JSONPatch{{op: 'replace', path: '/spec/template/spec/containers/0/image', value: 'web:1@{digest}'}}]"
        );
        let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["deployments"]});
        let policy = json!({
            "matchConstraints": {"resourceRules": [rule]},
            "reinvocationPolicy": "Never",
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        });
        let both = [
            ("MutatingAdmissionPolicy", policy),
            (
                "MutatingAdmissionPolicyBinding",
                json!({"policyName": "pin"}),
            ),
        ];
        let both = both.map(|(kind, spec)| {
            object(
                "admissionregistration.k8s.io/v1beta1",
                kind,
                "pin",
                json!({"spec": spec}),
            )
        });
        cluster.kubectl("apply -f -").stdin(stream(&both)).ok();
        let probe = || {
            cluster
                .kubectl("create --dry-run=server -o json -f -")
                .stdin(web.to_string())
        };
        eventually("the policy", || probe().run().stdout.contains(digest));
    };
    let migration = hook(&config_map("migration"), "pre-upgrade", "0");
    let bundle = [web.clone(), migration.clone()];
    pin("first");
    app.apply(&bundle).ok();
    app.diff(&bundle).ok();
    assert_all(&app.apply(&bundle).json(), "unchanged");

    pin("second");
    app.diff(&bundle).code(1).stdout_has("web:1@second");
    assert_actions(
        &app.apply(&bundle).json(),
        &[(&web, "configured"), (&migration, "created")],
    );
    assert!(image_of(&app.live(&web)).contains("second"));
    assert_all(&app.apply(&bundle).json(), "unchanged");
}
