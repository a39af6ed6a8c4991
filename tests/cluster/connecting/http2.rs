//! A command's parallel requests share a connection.

use std::time::Duration;

use crate::support::*;

#[test]
fn a_list_of_every_kind_shares_a_connection_unless_http2_is_disabled() {
    let cluster = Cluster::plain();
    let ns = cluster.namespace("http2");
    let config_map = json!({"metadata": {"name": "web", "labels": {LABEL: "web-1"}}});
    cluster.create(&path("v1", "configmaps", &ns, ""), &config_map);
    let relay = TcpRelay::delayed(&[cluster.api_address()], Duration::from_millis(20));
    let user = cluster.via(&relay.url(), &cluster.ca);
    let list = || user.earmark(["list", "-o", "name", "-n", &ns]);

    assert_eq!(list().ok().stdout, "web-1\n");
    // The five first requests each dial, since none knows yet that the server speaks HTTP/2.
    let shared = relay.take_connections();
    assert!(shared <= 5, "{shared} connections");

    assert_eq!(list().env("DISABLE_HTTP2", "1").ok().stdout, "web-1\n");
    let separate = relay.take_connections();
    assert!(separate > 5, "{separate} connections");
}
