//! The objects that a run writes: whose they are, what to do with each, and in which order.

pub mod adoption;
pub mod chart;
pub mod deployers;
pub mod intent;
pub mod manifest;
pub mod namespaces;
pub mod order;
pub mod ownership;
pub mod step;
pub mod steps;
