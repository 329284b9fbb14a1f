//! The GPU that the model imitates and that strategies tune for.

use serde::{Deserialize, Serialize};

/// A GPU, as a data file describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Machine {
    /// Such as `h100`.
    pub name: String,
    /// Lanes in a warp.
    pub warp_width: u32,
    /// Streaming multiprocessors.
    pub sms: u32,
    /// The most threads that one SM holds.
    pub threads_per_sm: u32,
    /// The most blocks that one SM holds.
    pub blocks_per_sm: u32,
    /// 32-bit registers in one SM.
    pub registers_per_sm: u32,
    /// Bytes of shared memory in one SM.
    pub shared_per_sm: u32,
}

impl Machine {
    /// The default machine.
    pub fn h100() -> Machine {
        toml::from_str(include_str!("../machines/h100.toml")).expect("the built-in machines are tested")
    }
}
