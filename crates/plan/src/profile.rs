//! What the model counted while it ran a plan's steps.

use reconverge_ptx::{Block, BlockId, Name};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Counts for one plan. Blocks and instructions go by their position in that plan's module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// Lanes in a warp.
    pub warp_width: u32,
    /// The predicted time of all steps.
    pub time_ms: f64,
    /// Whether only some of the last launch's blocks ran. Its counts and time are then scaled up to all of them, and
    /// outputs are incomplete.
    pub sampled: bool,
    /// Each function that ran, by its PTX name, with counts for each of its blocks.
    pub functions: BTreeMap<Name, Vec<BlockCounts>>,
    /// The launches, in order. Repeats of one step are added up.
    pub launches: Vec<LaunchCounts>,
    /// The warp instructions that were issued with no active lane, with one, and so on up to the warp width.
    #[serde(default)]
    pub active_lanes: Vec<u64>,
    /// If it was asked for: the first blocks that the first warp of the plan's own kernel ran, and its active lanes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub trace: Vec<(BlockId, u64)>,
}

/// Counts for one basic block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BlockCounts {
    /// How often a warp, or a part of one, ran it.
    pub warps: u64,
    /// The active lanes of all those runs.
    pub lanes: u64,
    /// How many of those runs ended with lanes going different ways.
    pub splits: u64,
    /// Whether ptxas is expected to guard this block's instructions instead of branching round it. It then counts as
    /// run by all lanes of the branch before it, and those that did not choose it as guarded off.
    #[serde(default)]
    pub predicated: bool,
    /// How many lanes went to each of the terminator's targets.
    pub edges: Vec<u64>,
    /// One for each instruction, and last one for the terminator.
    pub insts: Vec<InstCounts>,
}

/// Counts for one PTX instruction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct InstCounts {
    /// The machine instructions that it stands for: 0 for a move that ptxas folds, many for a division.
    pub weight: f32,
    /// Active lanes whose guard was false, on average over those machine instructions. That includes lanes that do
    /// not take a branch, and the guarded fix-ups inside a division.
    pub guarded_off: u64,
    /// Warp-wide accesses to global or local memory.
    pub requests: u64,
    /// The 32-byte sectors that those touched.
    pub sectors: u64,
    /// Warp-wide accesses to shared memory.
    pub shared_requests: u64,
    /// The extra passes that those needed for bank conflicts.
    pub bank_conflicts: u64,
}

/// Counts for one launch step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LaunchCounts {
    /// The kernel's PTX name.
    pub kernel: Name,
    /// How often it was launched.
    pub launches: u64,
    /// The threads that ran.
    pub threads: u64,
    /// The predicted time.
    pub time_ms: f64,
    /// The share of the machine's warp slots that the grid can fill, from 0 to 1.
    pub fill: f64,
    /// The time that the slowest warp would take with an SM to itself.
    pub longest_warp_ms: f64,
    /// What limits the time.
    pub bound: Bound,
}

/// What limits a launch's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bound {
    /// Issuing instructions, or one pipe's throughput: idle lanes cost time.
    #[default]
    Issue,
    /// Memory traffic.
    Memory,
    /// Atomic operations.
    Atomics,
    /// Too few warps to hide latency.
    Latency,
    /// One thread that runs much longer than the rest.
    LongestThread,
    /// The cost of launching.
    Launch,
}

impl BlockCounts {
    /// The share of a warp's lanes that were active in it, on average; 1 if it never ran.
    pub fn active_share(&self, warp_width: u32) -> f64 {
        if self.warps == 0 { 1.0 } else { self.lanes as f64 / (self.warps as f64 * f64::from(warp_width)) }
    }

    /// The machine instructions in one run of the block.
    pub fn weight(&self) -> f64 {
        self.insts.iter().map(|inst| f64::from(inst.weight)).sum()
    }

    /// The warp instructions that it issued.
    pub fn issued(&self) -> f64 {
        self.weight() * self.warps as f64
    }

    /// How many lanes went from it to a target; `code` is the block that was counted.
    pub fn lanes_to(&self, code: &Block, to: BlockId) -> u64 {
        let edges = code.terminator.targets().iter().zip(&self.edges);
        edges.filter(|(target, _)| **target == to).map(|(_, lanes)| lanes).sum()
    }

    /// The thread instructions that it ran, whatever their guard.
    pub fn work(&self) -> f64 {
        self.weight() * self.lanes as f64
    }
}

impl Profile {
    /// The counts of one block, if its function ran.
    pub fn block(&self, function: &str, block: BlockId) -> Option<&BlockCounts> {
        self.functions.get(function)?.get(block.index())
    }

    /// Every block of every function.
    pub fn blocks(&self) -> impl Iterator<Item = &BlockCounts> {
        self.functions.values().flatten()
    }

    /// The predicted number of machine instructions that warps issued.
    pub fn warp_instructions(&self) -> f64 {
        self.blocks().map(BlockCounts::issued).sum()
    }

    /// Warp instructions times the warp width.
    pub fn lane_slots(&self) -> f64 {
        self.warp_instructions() * f64::from(self.warp_width)
    }

    /// The share of lane slots with an active lane, whatever its guard.
    pub fn active_efficiency(&self) -> f64 {
        self.blocks().map(BlockCounts::work).sum::<f64>() / self.lane_slots().max(1.0)
    }

    /// The share of lane slots with an active lane whose guard is true.
    pub fn efficiency(&self) -> f64 {
        let insts = self.blocks().flat_map(|block| &block.insts);
        let guarded_off: f64 = insts.map(|inst| f64::from(inst.weight) * inst.guarded_off as f64).sum();
        self.active_efficiency() - guarded_off / self.lane_slots().max(1.0)
    }
}
