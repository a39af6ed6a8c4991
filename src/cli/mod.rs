//! Arguments in, text or JSON out. Nothing else prints.

mod adopt;
mod apply;
mod args;
mod audit;
mod bind;
mod certs;
mod chart;
mod delete;
mod diff;
mod doctor;
mod ending;
mod events;
mod exec;
mod export;
mod gc;
mod globals;
mod helm_hints;
mod help;
mod history;
mod input;
mod install;
mod lifecycle;
mod list;
mod logs;
mod output;
mod reference;
mod relabelling;
mod rollback;
mod serve;
mod source;
mod status;
mod streaming;
mod table;
mod tag;
mod usage;
mod who;

use std::process::ExitCode;

use crate::model::{Failure, printable};

/// Objects nest up to 10,000 deep, and JSON values are read, written and dropped recursively.
/// Only the pages that are touched take memory.
const STACK_SIZE: usize = 256 << 20;

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;

/// Runs the `earmark` command with the arguments of this process.
pub fn run() -> ExitCode {
    let arguments = args::Arguments::from_process();
    let outcome = std::thread::Builder::new()
        .stack_size(STACK_SIZE)
        .spawn(|| {
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .enable_all()
                .thread_stack_size(STACK_SIZE)
                .build()?;
            let outcome = runtime.block_on(arguments.run());
            // A blocked read of stdin must not hold up the exit.
            runtime.shutdown_background();
            outcome
        })
        .map_err(anyhow::Error::from)
        .and_then(|thread| thread.join().unwrap_or(Ok(ExitCode::from(FAILED))));
    match outcome.and_then(|code| output::finish().map(|()| code)) {
        Ok(code) => code,
        Err(error) => {
            output::error(&format!("{error:#}"));
            let failure = error.downcast_ref::<Failure>();
            let details = failure.into_iter().flat_map(|failure| &failure.details);
            details.for_each(|line| output::note(&printable(line)));
            let refused = failure.is_some_and(|failure| failure.refused);
            ExitCode::from(if refused { BAD_INPUT } else { FAILED })
        }
    }
}
