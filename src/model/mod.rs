//! Plain data: what gstop is asked for, what it saw of the host, and the programs that it knows.

pub mod claim;
mod command;
mod environment;
mod interpreters;
mod java;
mod launchers;
mod location;
mod name;
mod pid;
mod place;
mod policy;
mod process;
pub mod programs;
mod query;
mod relevance;
mod restarter;
mod script;
mod snapshot;
mod socket;
pub mod text;

pub use claim::{Claim, Source};
pub use command::Command;
pub use environment::{Environment, Variable};
pub use name::Name;
pub use nix::unistd::{Pid, Uid};
pub use pid::{Distrust, PidChoice, PidFile};
pub use place::Place;
pub use policy::{KILL_WAIT, Policy, Polite};
pub use process::{INIT, Identity, Process, Stat, User};
pub use query::{Query, Selector};
pub use relevance::HolderRank;
pub use restarter::{Restarter, StopCommand, Unit, UnitState, user_runtime_folder};
pub use script::Kind;
pub use snapshot::Snapshot;
pub use socket::{Connection, Exchange, Socket, SocketId, SocketState, overlaps, socket_ids};
