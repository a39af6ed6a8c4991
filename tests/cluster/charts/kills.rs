//! What a killed run of a chart leaves on the disk.

use std::fs;

use super::*;

#[test]
fn neither_piped_values_nor_their_folder_outlast_a_kill() {
    let cluster = Cluster::plain();
    let (shop, temporary) = (Shop::new(cluster, "helm"), cluster.folder());
    let apply = shop.apply("--values=- --wait --timeout 1h");
    let apply = apply.stdin("extra: {piped: value}\n");
    let run = apply.env("TMPDIR", &temporary).spawn();
    eventually("the wait", || run.stderr().contains("waiting for"));
    let entries = || fs::read_dir(&temporary).unwrap().count();
    assert_eq!(entries(), 1);

    run.signal(Signal::KILL);
    eventually("the folder to go", || entries() == 0);
}
