//! Whether two runs agree on their outputs, under each buffer's rule.

use crate::numbers;
use reconverge_plan::{Array, Arrays, Buffer, Compare, Number, Role};

/// A buffer on which two runs disagree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// Its name.
    pub buffer: String,
    /// How many elements differ, and the first of them.
    pub detail: String,
}

/// Compares the user's buffers. One that `found` lacks counts as unchanged.
pub fn differences(buffers: &[Buffer], expected: &Arrays, found: &Arrays) -> Vec<Difference> {
    let each = |buffer: &Buffer| {
        let detail = difference(buffer.compare, expected.get(&buffer.name)?, found.get(&buffer.name)?)?;
        Some(Difference { buffer: buffer.name.clone(), detail })
    };
    buffers.iter().filter(|buffer| buffer.role != Role::Scratch).filter_map(each).collect()
}

fn difference(rule: Compare, expected: &Array, found: &Array) -> Option<String> {
    let tolerance = match rule {
        _ if expected.bytes() == found.bytes() => return None,
        Compare::Ignore => return None,
        _ if expected.bytes().len() != found.bytes().len() => {
            return Some(format!("there are {} elements, not {}", found.len(), expected.len()));
        }
        Compare::Unordered(elements) => {
            let [expected, found] = [expected, found].map(|array| sorted_records(array, elements));
            return (expected != found).then(|| format!("the {} records differ, in any order", expected.len()));
        }
        Compare::Exact => None,
        Compare::Tolerance { relative, absolute } => Some((relative, absolute)),
    };
    let tolerated = |at: usize| {
        tolerance.is_some_and(|(relative, absolute)| {
            is_close(numbers::get(expected, at), numbers::get(found, at), relative, absolute)
        })
    };
    let size = expected.element().bytes();
    let pairs = expected.bytes().chunks_exact(size).zip(found.bytes().chunks_exact(size)).enumerate();
    let mut wrong = pairs.filter(|&(at, (a, b))| a != b && !tolerated(at)).map(|(at, _)| at);
    let first = wrong.next()?;
    let (wanted, got) = (numbers::get(expected, first), numbers::get(found, first));
    Some(format!("{} of {} elements differ; [{first}] is {got}, not {wanted}", 1 + wrong.count(), expected.len()))
}

fn is_close(a: Number, b: Number, relative: f64, absolute: f64) -> bool {
    let gap = match (a, b) {
        (Number::Int(a), Number::Int(b)) => a.abs_diff(b) as f64,
        _ => (a.as_f64() - b.as_f64()).abs(),
    };
    let (a, b) = (a.as_f64(), b.as_f64());
    (a.is_nan() && b.is_nan()) || (gap.is_finite() && gap <= absolute + relative * a.abs().max(b.abs()))
}

fn sorted_records(array: &Array, elements: usize) -> Vec<&[u8]> {
    let size = elements.saturating_mul(array.element().bytes()).max(1);
    let mut records: Vec<&[u8]> = array.bytes().chunks(size).collect();
    records.sort_unstable();
    records
}

/// The `compare` rule under which two runs of the baseline would agree on a buffer, as a user writes it.
pub fn rule_that_fits(first: &Array, second: &Array) -> String {
    let fits = |rule| difference(rule, first, second).is_none();
    let within = |&relative: &f64| fits(Compare::Tolerance { relative, absolute: 0.0 });
    if fits(Compare::Unordered(1)) {
        "{ unordered = 1 }, or the number of elements in a record".into()
    } else if !first.element().is_float() {
        "\"ignore\"".into()
    } else if let Some(relative) = [1e-12, 1e-6, 1e-5, 1e-4, 1e-3].into_iter().find(within) {
        format!("{{ tolerance = {{ relative = {:.0e} }} }}", relative * 10.0)
    } else {
        "{ tolerance = { absolute = ... } }, or \"ignore\"".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differ(rule: Compare, a: &[f32], b: &[f32]) -> bool {
        difference(rule, &a.to_vec().into(), &b.to_vec().into()).is_some()
    }

    #[test]
    fn exact_means_bits() {
        assert!(differ(Compare::Exact, &[0.0], &[-0.0]));
        assert!(!differ(Compare::Exact, &[f32::NAN], &[f32::NAN]));
    }

    #[test]
    fn no_tolerance_covers_an_infinity_or_a_lone_nan() {
        let rule = Compare::Tolerance { relative: 0.01, absolute: 0.0 };
        assert!(!differ(rule, &[100.0, f32::NAN], &[100.5, -f32::NAN]));
        for wrong in [102.0, f32::INFINITY, f32::NAN] {
            assert!(differ(rule, &[100.0], &[wrong]), "{wrong}");
        }
    }

    #[test]
    fn unordered_records_stay_whole_and_are_counted() {
        assert!(!differ(Compare::Unordered(2), &[1.0, 2.0, 3.0, 4.0], &[3.0, 4.0, 1.0, 2.0]));
        assert!(differ(Compare::Unordered(2), &[1.0, 2.0, 3.0, 4.0], &[3.0, 2.0, 1.0, 4.0]));
        assert!(differ(Compare::Unordered(1), &[1.0, 1.0, 2.0], &[1.0, 2.0, 2.0]));
    }
}
