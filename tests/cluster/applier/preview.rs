//! `diff` and `--dry-run`.

use super::*;

#[test]
fn a_first_preview_needs_neither_the_namespace_nor_the_crd() {
    let cluster = Cluster::plain();
    let relay = watched(cluster);
    let app = Instance::homeless(cluster);
    let app = app.by(&relay);
    let (crd, widget) = crd_and_widget();
    let bundle = [crd, widget, deployment("web"), cluster_role()];
    let output = app.apply(&bundle).args("--dry-run --wait").ok();
    assert_all(&output.stderr_has("5 created (dry run)").json(), "created");
    let output = app.diff(&bundle).code(1);
    output
        .stdout_has("+kind: Widget")
        .stdout_has("+kind: Namespace")
        .stdout_has(&format!("{LABEL}: {}", app.id));
    assert_eq!(writes(&relay), [] as [String; 0]);
}

#[test]
fn a_diff_shows_changes_and_prunes_and_masks_secrets() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let before = [
        deployment("web"),
        secret(
            "s",
            json!({"same": "first-value", "changed": "second-value"}),
        ),
        secret("dropped", json!({"k": "third-value"})),
    ];
    app.apply(&before).ok();
    assert_eq!(app.diff(&before).ok().stdout, "");

    let relay = watched(cluster);
    let account = object("v1", "ServiceAccount", "new", json!({}));
    let pod = object(
        "v1",
        "Pod",
        "needs-it",
        json!({"spec": {"serviceAccountName": "new", "containers": [{"name": "main", "image": "app:1"}]}}),
    );
    let after = [
        with(&before[0], json!({"spec": {"replicas": 4}})),
        with(
            &before[1],
            json!({"stringData": {"changed": "fourth-value"}}),
        ),
        account,
        pod,
    ];
    let output = app.by(&relay).diff(&after).code(1);
    let changed: Vec<_> = output
        .stdout
        .lines()
        .filter(|line| line.contains("replicas") || line.contains("***"))
        .collect();
    assert_eq!(
        changed,
        [
            r#"-  changed: "*** (before)""#,
            r#"+  changed: "*** (after)""#,
            r#"   same: "***""#,
            "-  replicas: 1",
            "+  replicas: 4",
            r#"-  k: "***""#
        ]
    );
    assert!(
        !output.stdout.contains("-value")
            && !output.stdout.contains("dmFsdWU")
            && !output.stdout.contains('\x1b')
    );
    let report = app.by(&relay).apply(&after).arg("--dry-run").json();
    assert_eq!(writes(&relay), [] as [String; 0]);
    assert_eq!(actions(&report), actions(&app.apply(&after).json()));
}

#[test]
fn any_error_in_a_diff_exits_2() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    app.diff(&[with(&config_map("a"), json!({"dta": {}}))])
        .code(2)
        .stderr_has(".dta");
    app.by(&cluster.token_user())
        .diff(&[config_map("a")])
        .code(2);
}

#[test]
fn a_terminal_gets_colour_and_a_bar_unless_no_color_is_set() {
    let app = Instance::new(Cluster::plain());
    let file = app.user.file("bundle.yaml", stream(&[config_map("a")]));
    let line = format!(
        "{EARMARK} diff {} -n {} -f {}",
        app.id,
        app.ns,
        file.display()
    );
    let on_terminal = || {
        app.user
            .command(tool("script"))
            .args(["-qec", &line, "/dev/null"])
            .env("TERM", "xterm")
    };
    on_terminal()
        .code(1)
        .stdout_has("\x1b[32m+kind: ConfigMap")
        .stdout_has("█");
    let plain = on_terminal().env("NO_COLOR", "1").code(1);
    assert!(
        !plain
            .stdout_has("+kind: ConfigMap")
            .stdout
            .contains("\x1b[32m")
    );
}
