//! Values, the revision's number and the notes from one run to the next, with Helm as the oracle.

use super::*;

const SHOWN: &str = "all: {{ toJson .Values | urlquery | quote }}, revision: '{{ .Release.Revision }}', isUpgrade: '{{ .Release.IsUpgrade }}'";

#[test]
fn values_are_reused_reset_and_rolled_back_as_under_helm() {
    let cluster = Cluster::plain();
    for helm in HELMS {
        let ours = Shop::of(
            cluster,
            helm,
            &[
                ("templates/a.yaml", &template("name: settings", SHOWN)),
                (
                    "charts/db/Chart.yaml",
                    "apiVersion: v2\nname: db\nversion: 1.0.0\n",
                ),
            ],
        );
        let helms = Shop {
            ns: cluster.namespace("chart"),
            ..ours.clone()
        };
        let steps = [
            r#"--set a=1,db.size=2,big=12345678901 --set-string text=007 --set-json odd="\u0085\u007f:""#,
            "",
            "--reuse-values --set b=2",
            "--reset-then-reuse-values --set c=3,kept=null",
            "rollback",
            "",
            "--set d=4",
            "--reset-values",
        ];
        for (step, flags) in steps.into_iter().enumerate() {
            ours.write(&[
                ("values.yaml", &format!("kept: {step}\nnew{step}: true\n")),
                (
                    "charts/db/values.yaml",
                    &format!("size: 1\nversion: {step}\n"),
                ),
            ]);
            let runs = match flags {
                "rollback" => [helms.helm("rollback shop 2"), ours.earmark("rollback", "2")],
                _ => [helms.helm_upgrade(flags), ours.apply(flags)],
            };
            for run in runs.map(Cmd::spawn) {
                run.wait().ok();
            }
            assert_eq!(ours.settings(), helms.settings(), "{helm} {flags}");
            let values = helms.helm("get values shop -o json").json();
            let values = if values.is_null() { json!({}) } else { values };
            assert_eq!(
                ours.earmark("history", "--values -o json").json(),
                values,
                "{helm} {flags}"
            );
        }
    }
}

#[test]
fn the_chart_its_notes_and_values_that_render_nothing_are_kept() {
    let shop = Shop::of(
        Cluster::plain(),
        "helm",
        &[
            ("templates/a.yaml", &template("name: settings", "")),
            (
                "templates/s.yaml",
                "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {p: hunter2-hunter2}\n",
            ),
            (
                "templates/NOTES.txt",
                "open {{ .Values.host }}\nwith hunter2-hunter2",
            ),
        ],
    );
    shop.apply("--set host=a.example.test")
        .ok()
        .stderr_has("open a.example.test\nwith ***");
    shop.apply("").ok().stderr_has("open a.example.test");
    assert_eq!(shop.outcomes(), "succeeded");
    shop.apply("--set host=b.example.test").ok();
    assert_eq!(
        shop.earmark("history", "--values").ok().stdout,
        "host: b.example.test\n"
    );
    shop.earmark("history", "--notes --revision 1")
        .ok()
        .stdout_has("open a.example.test");

    let listed = shop
        .user
        .earmark(["list", "-n", &shop.ns, "-o", "json"])
        .json();
    let status = shop.earmark("status", "-o json").json();
    for shown in [&listed["instances"][0], &status["record"]] {
        assert_eq!(
            json!([shown["chart"], shown["appVersion"], shown["revision"]]),
            json!(["shop-1.0.0", "7.1", 2])
        );
    }
    shop.user
        .earmark(["list", "-n", &shop.ns])
        .ok()
        .stdout_has("shop-1.0.0");
    shop.earmark("status", "")
        .ok()
        .stdout_has("2, chart shop-1.0.0, app version 7.1");
}

#[test]
fn values_that_are_stored_nowhere_are_not_reset_unasked() {
    let data = "a: '{{ .Values.a }}', revision: '{{ .Release.Revision }}'";
    let shop = Shop::of(
        Cluster::plain(),
        "helm",
        &[("templates/a.yaml", &template("name: settings", data))],
    );
    shop.apply("--history 0 --set a=1").ok();
    for flags in ["", "--reuse-values --set b=2"] {
        shop.untouched_by(shop.apply("--history 0").args(flags))
            .code(2)
            .stderr_has("--reset-values");
    }
    shop.apply("--history 0 --reset-values").ok();
    shop.apply("--history 0").ok();
    assert_eq!(shop.settings(), json!({"a": "", "revision": "3"}));
}

#[test]
fn a_failed_install_is_retried_with_its_values() {
    let shop = Shop::new(Cluster::plain(), "helm");
    shop.apply("--set greeting=mine --wait --timeout 0").code(1);
    shop.apply("").ok();
    assert_eq!(shop.settings()["greeting"], "mine");
}

#[test]
fn a_charts_stored_sample_without_values_upgrades_and_rolls_back() {
    let cluster = Cluster::plain();
    let data = "a: '{{ .Values.a }}'";
    let shop = Shop {
        ns: "chart-sample-1".into(),
        ..Shop::of(
            cluster,
            "helm",
            &[("templates/a.yaml", &template("name: settings", data))],
        )
    };
    cluster
        .kubectl("create -f")
        .arg(cases().join("records/chart-1.yaml"))
        .ok();
    shop.earmark("history", "").ok().stdout_has("shop-1.0.0");
    shop.untouched_by(shop.apply(""))
        .code(2)
        .stderr_has("--reset-values");
    shop.write(&[("values.yaml", "a: second\n")]);
    assert_eq!(
        entry(&shop.apply("").json(), "ConfigMap")["action"],
        "unchanged"
    );

    shop.apply("--set a=third").ok();
    shop.apply("").ok();
    assert_eq!(shop.settings()["a"], "third");
    shop.earmark("rollback", "1").ok();
    let live = cluster.get(&shop.path("configmaps", "settings"));
    assert_eq!(live["data"]["a"], "first");
    assert_eq!(
        live["metadata"]["annotations"]["meta.helm.sh/release-name"],
        "app"
    );
    shop.apply("").code(2).stderr_has("--reset-values");
}

#[test]
fn adopting_a_releases_objects_keeps_its_values() {
    let shop = Shop::new(Cluster::plain(), "helm");
    shop.helm_upgrade("--set greeting=mine").ok();
    shop.apply("--adopt --release shop").ok();
    shop.apply("--from-helm shop").ok();
    assert_eq!(shop.settings()["greeting"], "mine");
}

#[test]
fn a_password_among_the_values_is_neither_quoted_nor_stored_outside_its_namespace() {
    let cluster = Cluster::plain();
    let far = cluster.namespace("far");
    let secret = format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: db, namespace: {far}}}\nstringData: {{p: '{{{{ .Values.p }}}}'}}\n"
    );
    let schema = r#"{"properties": {"p": {"pattern": "^h"}}}"#;
    let shop = Shop::of(
        cluster,
        "helm",
        &[
            ("templates/a.yaml", &secret),
            ("values.schema.json", schema),
        ],
    );
    let refused = shop.apply("--set p=Xhunter2-hunter2").code(2);
    assert!(
        !refused
            .stderr_has("does not match")
            .to_string()
            .split_once("stdout")
            .unwrap()
            .1
            .contains("hunter2")
    );
    for _ in 0..2 {
        shop.apply("--set p=hunter2-hunter2").ok();
    }
    assert_eq!(shop.outcomes(), "succeeded");
    shop.earmark("history", "--values").code(2);
    shop.apply("").code(2).stderr_has("--reset-values");
}

#[test]
fn a_chart_may_render_nothing_unless_that_would_prune_everything() {
    let text = format!(
        "{{{{ if .Values.on }}}}\n{}{{{{ end }}}}",
        template("name: settings", "")
    );
    let shop = Shop::of(Cluster::plain(), "helm", &[("templates/a.yaml", &text)]);
    for flags in ["", "", "--set on=true"] {
        shop.apply(flags).ok();
    }
    shop.apply("--set on=false")
        .code(2)
        .stderr_has("no objects");
}
