//! The model's tests, in one executable since each would take long to link.

#[path = "../support/mod.rs"]
mod support;

mod calls;
mod counts;
mod determinism;
mod faults;
mod mechanisms;
mod recorded;
mod synchronisation;
mod timing;
