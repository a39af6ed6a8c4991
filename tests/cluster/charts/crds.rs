//! A chart's `crds/`.

use std::fs;

use super::*;

/// The operator's chart with an API group of its own, and the paths of its CRD and its Widget.
fn operator<'a>(cluster: &'a Cluster, helm: &str) -> (Shop<'a>, String, String) {
    let (folder, group) = (cluster.folder(), unique("charts") + ".example.test");
    for file in ["Chart.yaml", "crds/widgets.yaml", "templates/widget.yaml"] {
        let text = fs::read_to_string(chart("operator").join(file)).unwrap();
        fs::create_dir_all(folder.join(file).parent().unwrap()).unwrap();
        fs::write(folder.join(file), text.replace("GROUP", &group)).unwrap();
    }
    let shop = Shop {
        chart: folder,
        ..Shop::new(cluster, helm)
    };
    let crd = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{group}");
    let widget = path(&format!("{group}/v1"), "widgets", &shop.ns, "own");
    (shop, crd, widget)
}

#[test]
fn crds_come_first_so_that_the_templates_see_them() {
    let cluster = Cluster::plain();
    for (helm, flags, remark) in [
        ("helm", "", "without their kinds"),
        ("helm", "--set looksUpWidgets=true", "without look-ups"),
        ("helm3", "--set looksUpWidgets=true", "without look-ups"),
    ] {
        let (shop, crd, widget) = operator(cluster, helm);
        shop.with_chart("diff", flags).code(1).stderr_has(remark);
        shop.apply(flags).arg("--dry-run").ok();
        shop.apply(flags).args("--only-kinds nonsense").code(2);
        if !flags.is_empty() {
            // It would apply what was rendered without look-ups.
            shop.apply(flags)
                .args("--skip-kinds crd")
                .code(2)
                .stderr_has("helm failed");
        }
        assert!(cluster.find(&crd).is_none());

        let report = shop.apply(flags).json();
        let created = objects::kinds_with(&report, "action", "created");
        assert_eq!(created, "CustomResourceDefinition Widget");
        assert_eq!(report["objects"].as_array().unwrap().len(), 2);
        let spec = &cluster.get(&widget)["spec"];
        assert_eq!(spec["seesItsKind"], true);
        assert_eq!(spec["seesItsNamespace"], true);
        shop.with_chart("diff", flags).ok();
        shop.earmark("delete", "--yes --crds").ok();
        assert!(cluster.find(&crd).is_none());
    }
}

#[test]
fn a_crd_that_exists_is_used_as_it_is_unless_it_is_adopted() {
    let cluster = Cluster::plain();
    for flag in ["--adopt", "--from-helm=shop"] {
        let (shop, crd, _) = operator(cluster, "helm");
        shop.helm_upgrade("").ok();
        let neighbour = Shop {
            ns: cluster.namespace("chart"),
            ..shop.clone()
        };
        let report = neighbour.apply("").json();
        assert_eq!(
            entry(&report, "CustomResourceDefinition")["action"],
            "skipped"
        );
        assert_eq!(id_of(&cluster.get(&crd)), None);

        shop.apply(flag).ok();
        // Helm does not mark a CRD, so any release may have installed it.
        let owner = (flag == "--adopt").then_some("app");
        assert_eq!(id_of(&cluster.get(&crd)), owner);
        shop.earmark("rollback", "1").ok();
        assert!(cluster.find(&crd).is_some());
    }
}

#[test]
fn all_of_crds_is_shared_and_kept_but_only_of_subcharts_that_are_on() {
    let cluster = Cluster::plain();
    for helm in HELMS {
        let names = ["own", "on", "off"].map(unique);
        let role = |name: &str| {
            format!(
                "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: {name}}}\n"
            )
        };
        let metadata = |name: &str| format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n");
        let dependencies = "dependencies: [{name: up, version: 1.0.0}, {name: down, version: 1.0.0, condition: down.enabled}]\n";
        let shop = Shop::of(
            cluster,
            helm,
            &[
                ("Chart.yaml", &(metadata("shop") + dependencies)),
                ("templates/a.yaml", &template("name: settings", "")),
                ("crds/a.yaml", &role(&names[0])),
                ("crds/README.md", "not: [a manifest"),
                ("charts/up/Chart.yaml", &metadata("up")),
                (
                    "charts/up/crds/a.yaml",
                    &format!(
                        "---\n# Source: upstream/templates/a.yaml\n{}",
                        role(&names[1])
                    ),
                ),
                ("charts/down/Chart.yaml", &metadata("down")),
                ("charts/down/crds/a.yaml", &role(&names[2])),
            ],
        );
        let exist = || {
            names.each_ref().map(|name| {
                cluster
                    .find(&path(
                        "rbac.authorization.k8s.io/v1",
                        "clusterroles",
                        "",
                        name,
                    ))
                    .is_some()
            })
        };
        shop.apply("--set down.enabled=false").ok();
        shop.apply("").ok();
        assert_eq!(exist(), [true, true, false]);

        let neighbour = Shop {
            ns: cluster.namespace("chart"),
            ..shop.clone()
        };
        let report = neighbour.apply("").json();
        assert_eq!(
            entry(&report, &format!("ClusterRole/{}", names[0]))["action"],
            "skipped"
        );
        shop.earmark("delete", "--yes").ok();
        assert_eq!(exist(), [true; 3]);
        neighbour.earmark("delete", "--yes --crds").ok();
        assert_eq!(exist(), [true, true, false]);
    }
}

#[test]
fn a_file_of_crds_is_never_stored_with_a_character_replaced() {
    let cluster = Cluster::plain();
    for (helm, folder) in HELMS
        .iter()
        .flat_map(|helm| [(helm, ""), (helm, "charts/db/")])
    {
        let name = unique("saved");
        let text = format!(
            "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: {name}, annotations: {{by: café}}}}\n"
        );
        let role = path("rbac.authorization.k8s.io/v1", "clusterroles", "", &name);
        let file = format!("{folder}crds/a.yaml");
        let shop = Shop::of(
            cluster,
            helm,
            &[
                ("templates/a.yaml", &template("name: settings", "")),
                (
                    "charts/db/Chart.yaml",
                    "apiVersion: v2\nname: db\nversion: 1.0.0\n",
                ),
                (&file, ""),
            ],
        );
        let latin_1: Vec<_> = text.chars().map(|own| own as u8).collect();
        fs::write(shop.chart.join(&file), latin_1).unwrap();
        shop.helm_upgrade("").fails();
        shop.with_chart("apply", "")
            .code(2)
            .stderr_has(&file)
            .stderr_has("save the file as UTF-8");
        assert!(cluster.find(&role).is_none());

        shop.write(&[(&file, &format!("\u{feff}{}", text.replace('\n', "\r\n")))]);
        shop.apply("").ok();
        assert_eq!(cluster.get(&role)["metadata"]["annotations"]["by"], "café");
    }
}

#[test]
fn what_renders_only_once_the_crds_exist_is_tried_before_any_hook() {
    let cluster = Cluster::plain();
    let (operator, _, widget) = operator(cluster, "helm");
    let hook = template(
        "name: migration, annotations: {helm.sh/hook: pre-upgrade}",
        "",
    );
    let shop = Shop::of(
        cluster,
        "helm",
        &[(
            "templates/a.yaml",
            &(template("name: settings", "") + &hook),
        )],
    );
    shop.apply("").ok();
    let group = widget.split('/').nth(2).unwrap();
    let invalid = format!(
        "{{{{ if .Capabilities.APIVersions.Has \"{group}/v1\" }}}}\n{}{{{{ end }}}}",
        template("name: late", "'no key': a")
    );
    let crd = fs::read_to_string(operator.chart.join("crds/widgets.yaml")).unwrap();
    shop.write(&[("crds/widgets.yaml", &crd), ("templates/b.yaml", &invalid)]);
    shop.apply("").fails().stderr_has("no key");
    assert!(!shop.has("configmaps", "migration"));
}
