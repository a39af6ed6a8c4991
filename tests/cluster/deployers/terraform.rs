//! OpenTofu and its Kubernetes provider, which take any label that they did not write for drift.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use crate::support::{objects::*, *};

/// A configuration with one typed Deployment and one `kubernetes_manifest`.
pub struct Tofu<'a> {
    cluster: &'a Cluster,
    folder: PathBuf,
}

impl<'a> Tofu<'a> {
    pub fn new(cluster: &'a Cluster, namespace: &str) -> Self {
        let labels = json!({"app.kubernetes.io/instance": "shop"});
        let mut manifest = workload("Deployment", "manifest");
        manifest["metadata"] =
            json!({"name": "manifest", "namespace": namespace, "labels": labels});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"container": {"name": "c", "image": "img"}}});
        let typed = json!({
            "metadata": {"name": "typed", "namespace": namespace, "labels": labels},
            "wait_for_rollout": false,
            "spec": {"selector": {"match_labels": labels}, "template": pod},
        });
        let configuration = json!({
            "terraform": {"required_providers": {"kubernetes": {"source": "example.test/local/kubernetes"}}},
            // The line that the manual gives.
            "provider": {"kubernetes": {"ignore_labels": ["^k8splugin\\.io/rb-instance-id$"]}},
            "resource": {
                "kubernetes_deployment_v1": {"typed": typed},
                "kubernetes_manifest": {"manifest": {"manifest": manifest}},
            },
        });
        let folder = cluster.folder();
        fs::write(folder.join("main.tf.json"), configuration.to_string()).unwrap();
        // An override takes the provider from a folder, with no `init`.
        let provider = "terraform-provider-kubernetes";
        symlink(tool(provider), folder.join(provider)).unwrap();
        let overrides = format!(
            "provider_installation {{\n dev_overrides {{\n \"example.test/local/kubernetes\" = {folder:?}\n }}\n}}\n"
        );
        fs::write(folder.join("tofurc"), overrides).unwrap();
        Self { cluster, folder }
    }

    /// Applies it, under `exec` with this ID unless that is empty. The plan must then be empty.
    pub fn converge(&self, id: &str) {
        for args in ["apply -auto-approve", "plan -detailed-exitcode"] {
            let command = match id {
                "" => self.cluster.command(tool("tofu")),
                id => self.cluster.earmark(["exec", id, "--"]).arg(tool("tofu")),
            };
            (command.current_dir(&self.folder))
                .env("KUBE_CONFIG_PATH", &self.cluster.kubeconfig)
                .env("TF_CLI_CONFIG_FILE", self.folder.join("tofurc"))
                .args(args)
                .arg("-no-color")
                .ok();
        }
    }
}

#[test]
fn a_binding_or_exec_tags_its_objects_and_pods_and_the_plan_is_empty() {
    let cluster = Cluster::tagging();
    for (labels, exec) in [
        (json!({"earmark.dev/bind": "billing"}), ""),
        (json!({}), "billing"),
    ] {
        let namespace = cluster.namespace_with("tofu", labels);
        Tofu::new(cluster, &namespace).converge(exec);
        let pods = path("v1", "pods", &namespace, "");
        let pods = eventually("the Pods", || {
            Some(cluster.list(&pods)).filter(|pods| pods.len() == 2)
        });
        let deployments = cluster.list(&path("apps/v1", "deployments", &namespace, ""));
        for object in deployments.iter().chain(&pods) {
            assert_eq!(id_of(object), Some("billing"), "{object}");
            assert_eq!(id_of(&object["spec"]["template"]), None);
        }
    }
}
