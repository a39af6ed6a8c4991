//! The commands that only read.

pub mod events;
pub mod export;
pub mod follow;
pub mod history;
pub mod instance_objects;
pub mod list;
pub mod logs;
mod members;
mod membership;
mod namespaces;
mod observer;
pub mod releases;
pub mod rows;
mod secrets;
pub mod status;
pub mod usage;
pub mod who;
