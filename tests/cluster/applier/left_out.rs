//! What a run leaves out, of its input or of its flags, is not a wish to delete.

use super::hooks::hook;
use super::scenes::*;
use super::*;

#[test]
fn a_bundle_that_was_cut_short_prunes_nothing_unless_allowed() {
    let app = Instance::new(Cluster::plain());
    let whole: Vec<_> = (0..9).map(|n| config_map(&format!("c{n}"))).collect();
    app.apply(&whole[..1]).ok();
    app.apply(&whole).ok();
    app.apply(&whole[..4])
        .code(2)
        .stderr_has("5 of 9")
        .stderr_has("--max-prune 5");
    assert!(whole.iter().all(|object| app.has(object)));
    app.rollback().ok();
    assert!(!app.has(&whole[1]));
    app.apply(&whole).ok();
    app.apply(&whole[..4]).args("--max-prune 5").ok();
    assert!(!app.has(&whole[4]));
}

#[test]
fn what_a_skipped_subfolder_holds_is_not_pruned() {
    let app = Instance::new(Cluster::plain());
    let folder = app.user.folder();
    std::fs::create_dir_all(folder.join("db/deep")).unwrap();
    let write = |name: &str, text: String| std::fs::write(folder.join(name), text).unwrap();
    let apply = || app.command("apply").arg("-f").arg(&folder);
    write("a.yaml", stream(&[config_map("a"), config_map("dropped")]));
    write("db/deep/b.yaml", stream(&[config_map("b")]));
    apply().arg("-R").ok();
    write("db/notes.yaml", "not: [a manifest".to_owned());
    apply().code(2).stderr_has("b.yaml").stderr_has("-R");
    assert!(app.has(&config_map("b")));
    write(
        "db/deep/kustomization.yaml",
        "resources: [b.yaml]".to_owned(),
    );
    apply().code(2).stderr_has("b.yaml");
    write(
        "db/deep/b.yaml",
        "kind: ConfigMap\nmetadata: {name: b}\ndata: [".to_owned(),
    );
    apply().code(2).stderr_has("b.yaml");
    write("db/deep/b.yaml", stream(&[config_map("never-applied")]));
    apply().ok();
    assert!(!app.has(&config_map("b")));
}

#[test]
fn no_revision_goes_for_want_of_a_history_flag() {
    let app = Instance::new(Cluster::plain());
    let count = || app.bookkeeping("v1", "secrets").len();
    for number in 1..=11 {
        app.apply(&[version(number)]).args("--history all").ok();
    }
    app.apply(&[version(12)]).args("--history 0").ok();
    assert_eq!(count(), 11);
    app.apply(&[version(13)]).ok();
    assert_eq!(count(), 12);
    app.apply(&[version(14)]).args("--history 2").ok();
    assert_eq!(count(), 2);
}

#[test]
fn hooks_and_members_that_do_not_exist_do_not_hide_a_cut_bundle() {
    let app = Instance::new(Cluster::plain());
    let whole: Vec<_> = (0..12).map(|n| config_map(&format!("c{n}"))).collect();
    app.apply(&whole[..2]).ok();
    let only_a_hook = [hook(&config_map("check"), "test", "0")];
    app.apply(&only_a_hook).code(2).stderr_has("only hooks");
    app.apply(&whole).ok();
    whole[6..]
        .iter()
        .for_each(|object| app.user.delete(&app.path(object)));
    app.apply(&whole[..1]).code(2).stderr_has("5 of 6");
}

#[test]
fn only_a_whole_apply_that_succeeds_drops_a_delete_hook() {
    let backup = hook(&config_map("backup"), "pre-delete", "0");
    for (flags, code, runs) in [("--no-prune", 0, true), ("--wait", 1, true), ("", 0, false)] {
        let app = Instance::new(Cluster::plain());
        app.apply(&[version(1), backup.clone()]).ok();
        app.apply(&[version(2), never_ready()])
            .args(flags)
            .code(code);
        let report = app.delete().json();
        assert_eq!(!action_of(&report, &backup).is_empty(), runs, "{flags}");
    }
    let app = Instance::new(Cluster::plain());
    app.apply(&[version(1)]).ok();
    app.apply(&[never_ready(), backup.clone()])
        .arg("--wait")
        .code(1);
    app.apply(&[version(1)]).arg("--no-prune").ok();
    app.delete().arg("--dry-run").ok();
    app.apply(&[version(2), backup])
        .args("--no-hooks --history 0")
        .ok();
    app.delete().code(2).stderr_has("--no-hooks");
}

#[test]
fn an_expiry_counts_from_the_end_of_the_run() {
    let app = Instance::new(Cluster::plain());
    app.apply(&[deployment("web")])
        .args("--ttl 1h --wait --timeout 1s")
        .code(1);
    let record = app.record();
    let time = |field: &str| {
        record[field]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    assert_eq!(
        time("expiresAt")
            .duration_since(time("updatedAt"))
            .as_secs(),
        3600
    );
}

#[test]
fn a_delete_in_the_wrong_namespace_fails_even_beside_an_object_with_the_id() {
    let cluster = Cluster::plain();
    let app = Instance::new(cluster);
    let wrong = Instance {
        ns: cluster.namespace("wrong"),
        ..app.clone()
    };
    app.apply(&[version(1)]).ok();
    wrong.create_by_hand(&objects::labelled(version(1), LABEL, &app.id));
    wrong.delete().code(1).stderr_has(&app.ns);
}
