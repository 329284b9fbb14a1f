//! A progress line on standard error, shown only on a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::sync::Arc;
use std::time::Duration;

/// A bar over this many rows. It goes when it is dropped.
pub fn bar(rows: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {prefix} {wide_msg}");
    let bar = ProgressBar::new(rows as u64).with_style(style.expect("the template is valid"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar.with_finish(ProgressFinish::AndClear)
}

/// Shows how far the model is with its launch.
pub fn launch_reporter(bar: &ProgressBar) -> Arc<dyn Fn(f64) + Send + Sync> {
    let bar = bar.downgrade();
    Arc::new(move |share| bar.upgrade().iter().for_each(|bar| bar.set_prefix(format!("launch {:3.0}%", 100.0 * share))))
}
