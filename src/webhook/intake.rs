//! Reading reviews within a fixed amount of memory, so that no client can hold up an ordinary one.
//!
//! A body that arrives in one piece, as most do, is used where it lies, in room that slow clients
//! cannot take. Another small one is charged for what has arrived, and never waits. A large one must
//! show its first bytes, then queues for room for all of it, and then must keep coming.
//!
//! A body gets the request's `?timeout=`, and look-ups three quarters of that. The answer is 413 for a body
//! that is too large, 408 for one that is too slow, and 503 if there is no room for it.

use std::{sync::Arc, time::Duration};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout_at},
};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

const LARGEST_REVIEW: usize = 32 * MIB;
const LARGEST_SMALL_REVIEW: usize = 256 * KIB;
const FIRST_BYTES: usize = 16 * KIB;

const ROOM_FOR_WHOLE: usize = 16 * MIB;
const ROOM_FOR_SMALL: usize = 32 * MIB;
const ROOM_FOR_FIRST_BYTES: usize = 16 * MIB;
const ROOM_FOR_LARGE: usize = 64 * MIB;
/// Each large review takes a thread, so this bounds those too.
const LEAST_CHARGE_FOR_LARGE: usize = 8 * MIB;
const LONGEST_QUEUE: usize = 128;

/// A large body may be this far behind a mebibyte a second.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("the review is larger than 32 MiB")]
    TooLarge,
    #[error("the review did not arrive in time")]
    TooSlow,
    #[error("too many reviews are arriving at once")]
    Overloaded,
    #[error("the body ended early")]
    Broken,
    #[error("{0}")]
    NoReview(String),
    #[error("the server has not read its settings yet")]
    Starting,
    #[error("the namespace's binding cannot be read")]
    UnknownBinding,
}

impl Rejection {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow => StatusCode::REQUEST_TIMEOUT,
            Self::Overloaded | Self::Starting | Self::UnknownBinding => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::Broken | Self::NoReview(_) => StatusCode::BAD_REQUEST,
        }
    }

    /// A metric's label.
    pub fn name(&self) -> &'static str {
        match self {
            Self::TooLarge => "too-large",
            Self::TooSlow => "too-slow",
            Self::Overloaded => "overloaded",
            Self::Broken => "broken",
            Self::NoReview(_) => "no-review",
            Self::Starting => "starting",
            Self::UnknownBinding => "unknown-binding",
        }
    }
}

/// A whole body, which holds its room until it is dropped.
pub struct Received {
    bytes: Bytes,
    _room: Option<OwnedSemaphorePermit>,
}

impl Received {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_large(&self) -> bool {
        self.bytes.len() > LARGEST_SMALL_REVIEW
    }
}

pub struct Intake {
    whole: Arc<Semaphore>,
    small: Arc<Semaphore>,
    first_bytes: Arc<Semaphore>,
    large: Arc<Semaphore>,
    queue: Semaphore,
}

impl Intake {
    pub fn new() -> Self {
        Self {
            whole: Semaphore::new(ROOM_FOR_WHOLE).into(),
            small: Semaphore::new(ROOM_FOR_SMALL).into(),
            first_bytes: Semaphore::new(ROOM_FOR_FIRST_BYTES).into(),
            large: Semaphore::new(ROOM_FOR_LARGE).into(),
            queue: Semaphore::new(LONGEST_QUEUE),
        }
    }

    pub async fn read(&self, body: &mut Body, deadline: Instant) -> Result<Received, Rejection> {
        let declared = body
            .size_hint()
            .exact()
            .map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let (pool, enough) = match declared {
            Some(length) if length > LARGEST_REVIEW => return Err(Rejection::TooLarge),
            Some(length) if length > LARGEST_SMALL_REVIEW => (&self.first_bytes, FIRST_BYTES),
            _ => (&self.small, LARGEST_SMALL_REVIEW),
        };
        let mut buffer = Vec::new();
        let mut room: Option<OwnedSemaphorePermit> = None;
        while let Some(piece) = next_piece(body, deadline).await? {
            if declared == Some(piece.len()) {
                let room = Some(charge(&self.whole, piece.len())?);
                return Ok(Received {
                    bytes: piece,
                    _room: room,
                });
            }
            buffer.extend_from_slice(&piece);
            let charged = room.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
            let more = charge(pool, buffer.capacity() - charged)?;
            match &mut room {
                Some(room) => room.merge(more),
                None => room = Some(more),
            }
            if buffer.len() > enough {
                let size = declared.unwrap_or(LARGEST_REVIEW);
                return Box::pin(self.read_large(body, buffer, size, deadline)).await;
            }
        }
        Ok(Received {
            bytes: buffer.into(),
            _room: room,
        })
    }

    async fn read_large(
        &self,
        body: &mut Body,
        start: Vec<u8>,
        size: usize,
        deadline: Instant,
    ) -> Result<Received, Rejection> {
        let place = self
            .queue
            .try_acquire()
            .map_err(|_| Rejection::Overloaded)?;
        let room = self
            .large
            .clone()
            .acquire_many_owned(size.max(LEAST_CHARGE_FOR_LARGE) as u32);
        let Ok(Ok(room)) = timeout_at(deadline, room).await else {
            return Err(Rejection::Overloaded);
        };
        drop(place);
        // glibc maps a block of more than 32 MiB by itself, so only the pages that are written count,
        // and they go back to the system at once. It would keep smaller blocks, in every thread's arena.
        let mut buffer = Vec::with_capacity(LARGEST_REVIEW + MIB);
        buffer.extend(start);
        let admitted = Instant::now();
        let due = |received: usize| {
            deadline.min(admitted + GRACE + Duration::from_secs((received / MIB) as u64))
        };
        while let Some(piece) = next_piece(body, due(buffer.len())).await? {
            if buffer.len() + piece.len() > size {
                return Err(Rejection::TooLarge);
            }
            buffer.extend_from_slice(&piece);
        }
        Ok(Received {
            bytes: buffer.into(),
            _room: Some(room),
        })
    }
}

fn charge(pool: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Rejection> {
    let room = pool.clone().try_acquire_many_owned(bytes as u32);
    room.map_err(|_| Rejection::Overloaded)
}

async fn next_piece(body: &mut Body, deadline: Instant) -> Result<Option<Bytes>, Rejection> {
    match timeout_at(deadline, body.frame()).await {
        Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
        Ok(Some(Err(_))) => Err(Rejection::Broken),
        Ok(None) => Ok(None),
        Err(_) => Err(Rejection::TooSlow),
    }
}

/// Reads on for a moment, so that a client that is still sending gets the answer and not a reset.
pub async fn discard(mut body: Body) {
    let deadline = Instant::now() + GRACE;
    while Instant::now() < deadline && matches!(next_piece(&mut body, deadline).await, Ok(Some(_)))
    {
    }
}
