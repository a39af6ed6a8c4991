//! The commands that only read.

pub mod events;
pub mod export;
pub mod follow;
pub mod history;
mod homes;
pub mod list;
pub mod logs;
mod members;
mod observer;
mod reach;
pub mod releases;
pub mod rows;
pub mod status;
pub mod survey;
pub mod usage;
pub mod who;
