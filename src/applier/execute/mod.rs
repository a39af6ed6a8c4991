//! Goes through a plan's stages. It may narrow the plan when the cluster has moved on, and never
//! widens it. In a preview it sends dry runs and waits for nothing.

pub mod conclude;
pub mod executor;
pub mod guards;
pub mod hooks;
pub mod remove;
pub mod stages;
pub mod waits;
