//! What a run leaves out, of its input or of its flags, is not a wish to delete.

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
