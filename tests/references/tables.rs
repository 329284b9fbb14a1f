//! Joins, sparse matrices and graphs.

use crate::{Ran, assert_close, run};
use std::collections::VecDeque;

/// The count and the sum of the values whose rows match, by trying every row.
fn totals(keys: &[u32], values: &[u32], matches: impl Fn(u32, u32) -> bool) -> [u32; 2] {
    let matching = keys.iter().zip(values).filter(|&(&key, &value)| matches(key, value));
    matching.fold([0, 0], |[count, sum], (_, value)| [count + 1, sum + value])
}

#[test]
fn hash_join_agrees_with_nested_loops() {
    let ran = run("hash_join", "n=2048");
    let order = |(&wanted, &budget): (&u32, &u32)| {
        totals(ran.before("offer_key"), ran.before("price"), |key, price| key == wanted && price <= budget)
    };
    let expected: Vec<_> = ran.before("order_key").iter().zip(ran.before("budget")).map(order).collect();
    assert_eq!(ran.after::<[u32; 2]>("totals"), expected);
    assert!(expected.iter().any(|[count, _]| *count > 20));
}

#[test]
fn merge_join_agrees_with_nested_loops() {
    let ran = run("merge_join", "n=768");
    let thread = |rows: &[u32]| {
        let each = rows.iter().map(|&wanted| totals(ran.before("right"), ran.before("value"), |key, _| key == wanted));
        each.fold([0, 0], |all, row| [all[0] + row[0], all[1] + row[1]])
    };
    let expected: Vec<_> = ran.before("left").chunks(4).map(thread).collect();
    assert_eq!(ran.after::<[u32; 2]>("totals"), expected);
    assert!(expected.iter().any(|[count, _]| *count > 50));
}

fn check_product(ran: &Ran) {
    let (x, n) = (ran.before::<f32>("x"), ran.count("n"));
    let mut dense = ndarray::Array2::<f64>::zeros((n, n));
    for (row, (columns, values)) in ran.rows::<u32>("columns").into_iter().zip(ran.rows::<f32>("values")).enumerate() {
        columns.iter().zip(values).for_each(|(&column, &value)| dense[(row, column as usize)] += f64::from(value));
    }
    let x: ndarray::Array1<f64> = x.iter().copied().map(f64::from).collect();
    assert_close(ran.after("y"), &dense.dot(&x).to_vec());
}

fn check_levels(ran: &Ran) {
    let neighbours = ran.rows::<u32>("neighbours");
    let (mut levels, mut queue) = (vec![0; neighbours.len()], VecDeque::from([(0, 1)]));
    while let Some((vertex, level)) = queue.pop_front() {
        if levels[vertex] == 0 {
            levels[vertex] = level;
            queue.extend(neighbours[vertex].iter().map(|&next| (next as usize, level + 1)));
        }
    }
    assert_eq!(ran.after::<u32>("levels"), levels);
    assert!(levels.contains(&4));
}

#[test]
fn spmv_agrees_with_a_dense_product() {
    check_product(&run("spmv", "n=500"));
    check_product(&run("examples/matrix-market/spmv.toml", ""));
}

#[test]
fn bfs_agrees_with_a_queue() {
    check_levels(&run("bfs", "n=3000"));
    check_levels(&run("examples/matrix-market/bfs.toml", ""));
}
