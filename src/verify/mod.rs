//! Whether the stop did what it should.

pub mod last_look;
pub mod restarters;
pub mod verdict;
