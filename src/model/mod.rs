//! Plain data: what gstop knows of the host.

pub mod command;
pub mod declare;
pub mod managers;
pub mod snapshot;
