//! The hashes that say whether a stored row still holds.

use super::Job;
use crate::Lab;
use crate::results::{Key, Row};
use crate::workload::Data;
use reconverge_plan::{Failure, Rewritten};
use std::sync::LazyLock;

/// A hash of this program, so that a rebuilt model or plug-in never reuses an old row.
static PROGRAM: LazyLock<blake3::Hash> = LazyLock::new(|| {
    let mut hasher = blake3::Hasher::new();
    let read =
        std::env::current_exe().and_then(std::fs::File::open).and_then(|file| hasher.update_reader(file).map(drop));
    if read.is_err() {
        hasher.update(format!("{:?}", std::time::SystemTime::now()).as_bytes());
    }
    hasher.finalize()
});

/// Everything that a job's rows depend on, but their own plans and this program.
pub fn job_hash(job: &Job, lab: &Lab, blank: &Row) -> String {
    let (mut hasher, Data { params, inputs }) = (blake3::Hasher::new(), lab.data());
    hasher.update(lab.baseline().fingerprint().as_bytes());
    hasher.update(format!("{:?}", (&job.machine, &blank.device, params)).as_bytes());
    for array in inputs.values() {
        hasher.update(blake3::hash(array.bytes()).as_bytes());
    }
    hasher.finalize().to_string()
}

pub fn key(job_hash: &str, job: &Job, row: &Row, rewritten: &Result<Rewritten, Failure>) -> Key {
    let outcome = rewritten.as_ref().map(|rewritten| rewritten.plan.fingerprint());
    let all = format!("{:?}", (*PROGRAM, job_hash, job.profile_seed, job.traced, row, outcome));
    Key { job: job_hash.into(), key: blake3::hash(all.as_bytes()).to_string() }
}
