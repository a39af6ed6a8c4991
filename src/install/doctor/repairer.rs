//! Whether the repairer runs, is fenced in, and how much of the cluster it finds attributed.

use std::time::Duration;

use serde_json::json;

use super::{Check, Finding, rollout};
use crate::{
    cluster::{ApiError, Cluster},
    install::{
        Installation,
        installation::SERVER,
        manifests::IMAGE_POINTER,
        repairer::{self, FORMER_GRANT, REPAIRER},
    },
    model::{Kind, ObjectExt, Stub, names::SYSTEM_NAMESPACE},
};

const RIGHTS: Check = Check("rights");
const RUNNING: Check = Check("repairer");
const ATTRIBUTION: Check = Check("attribution");
const REDEPLOY: &str =
    "run `earmark bind cluster --auto`, or `helm upgrade` if the chart deploys it";
const TIME_FOR_METRICS: Duration = Duration::from_secs(5);
/// As for the alerts.
const LONGEST_SILENCE_SECONDS: f64 = 300.0;
const LARGEST_FALL_IN_PERCENT: f64 = 5.0;

pub async fn check(cluster: &Cluster, installation: &Installation) -> Vec<Finding> {
    let rights = rights(cluster, installation).await;
    let mut findings =
        Vec::from_iter(rights.unwrap_or_else(|error| Some(RIGHTS.unknown(error.message))));
    match running(cluster, installation).await {
        Ok(more) => findings.extend(more),
        Err(error) => findings.push(RUNNING.unknown(error.message)),
    }
    findings
}

async fn rights(
    cluster: &Cluster,
    installation: &Installation,
) -> Result<Option<Finding>, ApiError> {
    let binding = |name| cluster.get::<Stub>(Kind::ClusterRoleBinding.resource(), "", name);
    if binding(FORMER_GRANT).await?.is_some() {
        return Ok(Some(RIGHTS.failed(
            "the server may patch every webhook configuration and admission policy",
            format!("run `kubectl delete clusterrolebinding,clusterrole {FORMER_GRANT}`"),
        )));
    }
    if binding(REPAIRER).await?.is_none() {
        return Ok(None);
    }
    let key = installation.settings.clone().resolve().label_key;
    let probe = json!({"metadata": {"labels": {&key: "probe"}}});
    Ok(Some(if !repairer::is_fenced(cluster).await? {
        RIGHTS.failed("no policy limits the repairer's patches", REDEPLOY)
    } else if repairer::fence_refuses(cluster, &probe).await? {
        RIGHTS.failed(
            format!("the repairer's policy does not let it write {key}"),
            REDEPLOY,
        )
    } else {
        RIGHTS.ok("a policy limits the repairer's patches to the instance label")
    }))
}

async fn running(cluster: &Cluster, installation: &Installation) -> Result<Vec<Finding>, ApiError> {
    let Some(deployment) = repairer::deployment(cluster, REPAIRER).await? else {
        let how = match installation.url {
            Some(_) => "run `earmark audit -A --fix --watch` beside the server",
            None => "`earmark bind cluster --auto` deploys one",
        };
        let absent = RUNNING.ok(format!(
            "none is deployed, so gaps stay until someone labels them: {how}"
        ));
        return Ok(Vec::from_iter(
            installation.cluster_mode.auto.then_some(absent),
        ));
    };
    if let Some(failed) = rollout::problem(cluster, &deployment, RUNNING).await {
        return Ok(vec![failed]);
    }
    let server = repairer::deployment(cluster, SERVER)
        .await?
        .unwrap_or_default();
    let path =
        format!("/api/v1/namespaces/{SYSTEM_NAMESPACE}/services/{REPAIRER}:admin/proxy/metrics");
    let reply = cluster
        .impatient(TIME_FOR_METRICS)
        .get_path(path, "*/*")
        .await?;
    let now = jiff::Timestamp::now().as_second() as f64;
    let mut findings = read_metrics(&String::from_utf8_lossy(&reply.body), now);
    let image = deployment.text(IMAGE_POINTER);
    if image != server.text(IMAGE_POINTER) {
        findings[0].message +=
            &format!(". Its image {image} is not the server's: to upgrade it, {REDEPLOY}");
    }
    Ok(findings)
}

/// The first finding says whether it runs.
fn read_metrics(text: &str, now: f64) -> Vec<Finding> {
    let sum = |name: &str, label: &str| -> f64 {
        let samples = text.lines().filter_map(|line| line.rsplit_once(' '));
        let samples =
            samples.filter(|(series, _)| series.starts_with(name) && series.contains(label));
        samples
            .filter_map(|(_, value)| value.parse::<f64>().ok())
            .fold(0.0, |a, b| a + b)
    };
    let silence = now - sum("earmark_repairer_heartbeat_timestamp_seconds", "");
    if silence > LONGEST_SILENCE_SECONDS {
        return vec![RUNNING.failed(
            "it has finished no round in five minutes",
            format!("see `kubectl -n {SYSTEM_NAMESPACE} logs deployment/{REPAIRER}`"),
        )];
    }
    let attributed = sum("earmark_objects{", r#"state="attributed""#);
    let all = sum("earmark_objects{", "");
    let mut share = format!("{attributed} of {all} objects have an ID");
    if attributed < all {
        let percent = (attributed * 100.0 / all).floor();
        let peak = (sum("earmark_attributed_share_peak", "") * 100.0).floor();
        share += &format!(" ({percent}%)");
        if peak - percent > LARGEST_FALL_IN_PERCENT {
            share += &format!(", down from {peak}% within six hours");
        }
        share += ": `earmark audit -A --untagged` lists the rest";
    }
    let unread = sum("earmark_repairer_unreadable_kind{", "");
    vec![
        RUNNING.ok(format!(
            "it runs, and leaves {unread} kinds that it may not read to `earmark audit -A --fix`"
        )),
        if all > 0.0 {
            ATTRIBUTION.ok(share)
        } else {
            ATTRIBUTION.unknown("the repairer has not counted yet")
        },
    ]
}

#[cfg(test)]
mod tests {
    use super::{super::Verdict, *};

    #[test]
    fn the_metrics_give_the_share_or_show_silence() {
        let text = r#"earmark_repairer_heartbeat_timestamp_seconds 1000
earmark_objects{namespace="a",state="attributed"} 5
earmark_objects{namespace="b",state="attributed"} 1
earmark_objects{namespace="b",state="unattributed"} 2"#;
        let findings = read_metrics(text, 1010.0);
        assert!(
            findings[1]
                .message
                .starts_with("6 of 8 objects have an ID (75%):")
        );
        let fallen = read_metrics(
            &format!("{text}\nearmark_attributed_share_peak 0.9"),
            1010.0,
        );
        assert!(fallen[1].message.contains("(75%), down from 90%"));
        assert_eq!(read_metrics(text, 1400.0)[0].status, Verdict::Failed);
    }
}
