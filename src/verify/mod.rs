//! Checks each thing that gstop is about to claim: that no request was lost, that nothing will
//! restart the service, and that the port is clear.

pub mod final_check;
pub mod obstacles;
pub mod requests;
pub mod restarters;
mod supervision;

#[cfg(test)]
mod tests;
