//! The built-in strategies. They use only the API that outside plug-ins have.

#![warn(missing_docs)]

mod baseline;

use reconverge_plan::Registry;

/// Every built-in strategy.
pub fn registry() -> Registry {
    Registry::default().with(baseline::Baseline)
}
