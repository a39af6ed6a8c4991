//! Helm's marks, and what else a chart means to Helm and not to a reader of plain manifests.

use super::*;

#[test]
fn a_chart_knows_its_own_object_and_helm_cannot_have_it() {
    let own = r#"{{ $found := lookup "v1" "ConfigMap" .Release.Namespace "shared" }}
{{ if or (empty $found) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $found) .Release.Name) }}
"#.to_owned() + &template("name: shared", "") + "{{ end }}";
    let cluster = Cluster::tagging();
    for helm in HELMS {
        let shop = Shop::of(
            cluster,
            helm,
            &[
                (
                    "templates/a.yaml",
                    &template("name: settings", "a: '{{ .Values.a }}'"),
                ),
                ("templates/b.yaml", &own),
            ],
        );
        cluster
            .earmark(["bind", "namespace", &shop.ns, "--auto"])
            .ok();
        for _ in 0..2 {
            shop.apply("--release shop --set a=ours").ok();
            assert!(shop.has("configmaps", "shared"));
        }
        assert_eq!(shop.outcomes(), "succeeded");
        shop.untouched_by(shop.helm_upgrade("--set a=helms"))
            .code(1)
            .stderr_has("already exists");
        shop.untouched_by(cluster.earmark(["audit", "--fix", "-n", &shop.ns]))
            .ok();
        assert_eq!(
            id_of(&cluster.get(&shop.path("configmaps", "shared"))),
            Some("app")
        );
        assert_eq!(
            cluster
                .earmark(["list", "-o", "name", "-n", &shop.ns])
                .ok()
                .stdout,
            "app\n"
        );

        shop.earmark("delete", "--yes").ok();
        shop.helm_upgrade("").ok();
    }
}

#[test]
fn copies_random_test_names_and_argo_cds_annotations_change_nothing() {
    let argo = |name: &str, annotation: &str| {
        template(
            &format!("name: {name}, annotations: {{argocd.argoproj.io/{annotation}}}"),
            "",
        )
    };
    let test = "---\napiVersion: v1\nkind: Pod\nmetadata: {name: 'test-{{ randAlpha 8 | lower }}', annotations: {helm.sh/hook: test}}\nspec: {restartPolicy: Never, containers: [{name: a, image: a}]}\n";
    let all = [
        template("name: twice", "a: b").repeat(2),
        template(
            "name: migration, annotations: {helm.sh/hook: pre-upgrade}",
            "",
        ),
        argo(
            "presync",
            "hook: PreSync, argocd.argoproj.io/hook-delete-policy: HookSucceeded",
        ),
        template(
            "name: local, annotations: {config.kubernetes.io/local-config: 'true'}",
            "",
        ),
        argo("skipped", "hook: Skip"),
        argo("late", "sync-wave: soon"),
        test.to_owned(),
    ];
    let cluster = Cluster::plain();
    let ours = Shop::of(cluster, "helm", &[("templates/a.yaml", &all.concat())]);
    let helms = Shop {
        ns: cluster.namespace("chart"),
        ..ours.clone()
    };
    helms.helm_upgrade("").ok();
    assert!(hooks(&ours.apply("--release shop").json()).is_empty());
    assert_same(
        &objects_of(cluster, &helms.ns),
        &objects_of(cluster, &ours.ns),
        "install",
    );

    let _kubelet = cluster.kubelet(&ours.ns, PodState::Succeeded);
    ours.earmark("test", "").ok();
    for _ in 0..2 {
        ours.with_chart("diff", "").ok();
        assert!(hooks(&ours.apply("").json()).is_empty());
    }
    assert_eq!(ours.outcomes(), "succeeded");
}
