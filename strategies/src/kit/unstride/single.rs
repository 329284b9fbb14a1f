//! Dropping loops over items where the launch has a thread for every item, so that no thread goes round twice.
//!
//! The plan keeps the kernel as it was for any size at which one might.

use super::count::Count;
use super::size::profiled;
use super::{at_most, line_of, only_if};
use crate::kit::Kernel;
use crate::kit::memory::Provenance;
use reconverge_plan::{Context, Expr, Launch, Rewritten};
use reconverge_ptx::Terminator;
use reconverge_ptx::analysis::Loop;

/// The launch has to keep up with an input of this many times the size too, or the rewrite would seldom run.
const GROWTH: i128 = 64;

pub fn cut(whole: &Kernel, provenance: &Provenance, context: &Context) -> Option<Rewritten> {
    let &Provenance { flow, polynomials, .. } = provenance;
    let runs_once = |found: &Loop| {
        let count = Count::of(whole, flow, polynomials, found).filter(Count::strides)?;
        let is_one =
            |trips: Expr| [1, GROWTH].iter().all(|&scale| profiled(&trips, whole, context, scale) == Some(1.0));
        let leaves_to = found.exits.iter().find(|(from, _)| *from == found.latches[0])?.1;
        whole.launches().iter().all(|launch| is_one(count.trips(launch))).then_some((count, leaves_to))
    };
    let loops: Vec<_> = flow.loops.iter().filter_map(|found| Some((found, runs_once(found)?))).collect();
    let (lossy, _) = loops.iter().find(|(found, _)| whole.sites.iter().any(|site| found.contains(site.block)))?;
    let note = format!("{}: the loop goes, at sizes where no thread has a second item", line_of(flow, lossy));
    // The first launch could change a word that the size of the second is read from.
    whole.launches().iter().all(|launch| launch.grid.iter().all(Expr::is_static)).then_some(())?;
    let mut kernel = whole.clone();
    for (found, (_, leaves_to)) in &loops {
        kernel.body[found.latches[0]].terminator = Terminator::Jump(*leaves_to);
    }
    let plan = kernel.finish(|user| {
        let most = loops.iter().map(|(_, (count, _))| count.trips(&user)).reduce(Expr::max).unwrap_or(1u32.into());
        let (fits, looping) = (at_most(most, 1), Launch { kernel: whole.plan.kernel.clone(), ..user.clone() });
        // The model can sample only a plan's last step.
        vec![only_if(looping, Expr::from(1u32) - fits.clone()).into(), only_if(user, fits).into()]
    });
    Some(Rewritten::new(plan, note))
}
