//! Waiting for objects to go.

use std::{collections::HashMap, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use crate::{
    applier::context::{Context, Notice},
    cluster::{ApiError, Lookup, MAX_IN_FLIGHT},
    model::{Failure, Live, Reason, Stub},
};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

pub async fn until_one_is_gone(context: &Context<'_>, live: &Live) -> Result<(), Failure> {
    let mut stuck = until_gone(context, vec![live]).await;
    stuck.remove(live.uid()).map_or(Ok(()), Err)
}

/// Returns those that are still there at the time-out, by UID, each with why. While the last one is
/// there it alone is read, so a long wait costs little.
pub async fn until_gone(context: &Context<'_>, mut left: Vec<&Live>) -> HashMap<String, Failure> {
    let (total, started) = (left.len(), Instant::now());
    let mut pause = FIRST_PAUSE;
    while let Some(&last) = left.last() {
        let (asked_at, is_late) = (Instant::now(), started.elapsed() >= context.timeout);
        if is_late || remaining(context, &[last]).await.is_empty() {
            let remaining = remaining(context, &left).await;
            if is_late {
                let why = |(live, read): (&Live, _)| {
                    (
                        live.uid().to_owned(),
                        why_still_there(read, context.timeout),
                    )
                };
                return remaining.into_iter().map(why).collect();
            }
            left = remaining.into_iter().map(|(live, _)| live).collect();
        }
        let Some(awaited) = left.last() else { break };
        let doing = format!("{} to go", awaited.reference());
        if pause < LONGEST_PAUSE && pause * 2 >= LONGEST_PAUSE {
            context.tell(Notice::Waiting(&doing));
        }
        context.tell(Notice::Progress(
            &format!("waiting for {doing}"),
            total - left.len(),
            total,
        ));
        // Long lists are read less often, which leaves the API server time for the deletions.
        sleep(pause.max(asked_at.elapsed() * 2).min(LONGEST_PAUSE * 10)).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    HashMap::new()
}

/// Those that are there, or cannot be read.
async fn remaining<'a>(
    context: &Context<'_>,
    lives: &[&'a Live],
) -> Vec<(&'a Live, Result<Stub, ApiError>)> {
    let reads: Vec<Lookup<Stub>> = if lives.len() <= MAX_IN_FLIGHT {
        let mut gets = Vec::new();
        for Live {
            resource, metadata, ..
        } in lives
        {
            gets.push(
                context
                    .cluster
                    .get(resource, &metadata.namespace, &metadata.name),
            );
        }
        join_all(gets).await
    } else {
        let objects: Vec<_> = lives.iter().map(|live| live.reference()).collect();
        let places: Vec<_> = lives
            .iter()
            .map(|live| &*live.resource)
            .zip(&objects)
            .collect();
        context.cluster.get_all(&places, "").await
    };
    let reads = lives
        .iter()
        .zip(reads)
        .filter_map(|(live, read)| Some((*live, read.transpose()?)));
    reads
        .filter(|(live, read)| {
            !read
                .as_ref()
                .is_ok_and(|now| now.metadata.uid != live.uid())
        })
        .collect()
}

fn why_still_there(live: Result<Stub, ApiError>, timeout: Duration) -> Failure {
    let finalizers = match live {
        Ok(live) => live.metadata.finalizers,
        Err(error) => return error.into(),
    };
    let timeout = humantime::format_duration(timeout);
    let cause = match finalizers.join(", ").as_str() {
        "" => format!("still there after {timeout}: `kubectl describe` shows what holds it"),
        held => format!(
            "still there after {timeout}, held by the finalizer {held}: check the controller that clears it"
        ),
    };
    Failure::new(Reason::Timeout, cause)
}
