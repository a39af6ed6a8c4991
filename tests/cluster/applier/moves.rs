//! Objects that change hands: from one instance to another, and from a GitOps tool.

use super::*;

#[test]
fn what_one_instance_has_dropped_can_join_another() {
    for (leave, flags) in [("apply", ""), ("apply", "--no-prune"), ("delete", "")] {
        let old = Instance::new(Cluster::plain());
        let new = old.neighbour();
        let moved = [if flags.is_empty() {
            claim("data")
        } else {
            config_map("moved")
        }];
        old.apply(&[config_map("stays"), moved[0].clone()]).ok();
        let uid = old.uid_of(&moved[0]);
        new.apply(&moved)
            .arg("--adopt")
            .code(2)
            .stderr_has("--no-prune");
        match leave {
            "apply" => old.apply(&[config_map("stays")]).args(flags).ok(),
            _ => old.delete().ok(),
        };
        new.apply(&moved).code(2).stderr_has("--adopt");
        new.apply(&moved).arg("--adopt").ok();
        old.delete().arg("--volumes").ok();
        assert!(new.is_intact(&moved[0]) && new.uid_of(&moved[0]) == uid);
        assert_eq!(id_of(&new.live(&moved[0])), Some(&*new.id));
    }
}

#[test]
fn what_a_gitops_tool_set_can_be_dropped_and_what_others_added_stays() {
    for flags in [
        "--server-side --field-manager=kustomize-controller",
        "--field-manager=argocd-controller",
    ] {
        let app = Instance::new(Cluster::plain());
        let both = config_map("settings");
        let apply = app
            .user
            .kubectl(format!("apply -n {} -f - {flags}", app.ns));
        apply.stdin(both.to_string()).ok();
        app.edit(&both, json!({"data": {"added": "3"}}));
        app.apply(std::slice::from_ref(&both)).arg("--adopt").ok();
        app.apply(&[with(&both, json!({"data": {"b": null}}))]).ok();
        assert_eq!(
            app.live(&both)["data"],
            json!({"a": "1", "added": "3"}),
            "{flags}"
        );
    }
}

#[test]
fn an_install_hooks_secret_moves_with_its_volume_and_keeps_its_password() {
    for deletes in [true, false] {
        let old = Instance::new(Cluster::plain());
        let new = old.neighbour();
        let bundle = |password: &str| {
            [
                hooks::hook(
                    &secret("db", json!({"password": password})),
                    "pre-install",
                    "0",
                ),
                claim("data"),
            ]
        };
        old.apply(&bundle("first")).ok();
        let made = old.live(&bundle("")[0]);
        if deletes {
            old.delete().ok();
        } else {
            old.apply(&[config_map("stays")]).arg("--no-prune").ok();
        }
        new.apply(&bundle("second")).arg("--adopt").ok();
        for _ in 0..2 {
            old.delete().arg("--volumes").ok();
        }
        let live = new.live(&made);
        assert_eq!(
            (&live["data"], id_of(&live)),
            (&made["data"], Some(&*new.id))
        );
        new.delete().arg("--volumes").ok();
        assert!(!new.has(&made));
    }
}
