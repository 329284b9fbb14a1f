//! Images, grids and dense arrays.

use crate::{assert_close, run};
use ndarray::Array2;

#[test]
fn every_step_of_harris_gives_the_sum() {
    for variant in ["", "strided", "sequential", "first-add", "shuffle"] {
        let ran = run(&format!("harris/{variant}"), "n=10001");
        assert_eq!(ran.after::<i32>("sum"), [ran.before::<i32>("values").iter().sum::<i32>()], "{variant}");
    }
}

fn matrix(values: &[f32], columns: usize) -> Array2<f64> {
    Array2::from_shape_vec((values.len() / columns, columns), values.iter().copied().map(f64::from).collect()).unwrap()
}

#[test]
fn both_stencils_average_a_cross() {
    for variant in ["", "shared"] {
        let ran = run(&format!("stencil/{variant}"), "width=45 height=19 radius=3");
        let grid = matrix(ran.before("in"), 45);
        let average = |((y, x), _): ((usize, usize), _)| {
            let in_cross =
                |&((v, u), _): &((usize, usize), &f64)| (u == x || v == y) && u.abs_diff(x) + v.abs_diff(y) <= 3;
            grid.indexed_iter().filter(in_cross).map(|(_, value)| value).sum::<f64>() / 13.0
        };
        assert_close(ran.after("out"), &grid.indexed_iter().map(average).collect::<Vec<_>>());
    }
}

#[test]
fn matmul_agrees_with_ndarray() {
    let ran = run("matmul", "n=37");
    let product = matrix(ran.before("a"), 37).dot(&matrix(ran.before("b"), 37));
    assert_close(ran.after("c"), product.as_slice().unwrap());
}

/// Orbits near the set's edge are chaotic, so a few pixels differ between single and double precision.
#[test]
fn mandelbrot_agrees_with_double_precision() {
    let ran = run("mandelbrot", "width=50 limit=60 left=-2 top=-1.5 span=3");
    let escape = |pixel: usize| {
        let c = (-2.0 + 0.06 * (pixel % 50) as f64, -1.5 + 0.06 * (pixel / 50) as f64);
        let orbit =
            std::iter::successors(Some((0.0f64, 0.0f64)), |(x, y)| Some((x * x - y * y + c.0, 2.0 * x * y + c.1)));
        orbit.take(60).take_while(|(x, y)| x.hypot(*y) <= 2.0).count() as u32
    };
    let differing = ran.after::<u32>("counts").iter().enumerate().filter(|&(pixel, &count)| count != escape(pixel));
    assert!(differing.count() <= 5);
}

#[test]
fn forest_agrees_with_a_walk_of_the_unpacked_trees() {
    let (ran, width, height) = (run("forest", "width=100 height=70"), 100, 70);
    let (left, offsets) = (ran.before::<u32>("left"), ran.before::<[i8; 4]>("offsets"));
    let (thresholds, depths) = (ran.before::<i32>("thresholds"), ran.after::<u16>("depth"));
    let depth = |x: i32, y: i32| match (0..width).contains(&x) && (0..height).contains(&y) {
        true => i32::from(depths[(y * width + x) as usize]),
        false => 10_000,
    };
    let label = |pixel: i32| {
        let (x, y) = (pixel % width, pixel / width);
        let child = |&node: &usize| {
            let [ux, uy, vx, vy] =
                offsets[node].map(|offset| (i32::from(offset) * (262_144 / depth(x, y))).div_euclid(256));
            let right = depth(x + ux, y + uy) - depth(x + vx, y + vy) > thresholds[node];
            (left[node] != 0).then(|| left[node] as usize + usize::from(right))
        };
        let vote = |root| thresholds[std::iter::successors(Some(root), child).last().unwrap()].rem_euclid(4) as u8;
        let votes: Vec<u8> = (7..15).map(vote).collect();
        let most_voted = (0..4).rev().max_by_key(|label| votes.iter().filter(|&vote| vote == label).count());
        most_voted.filter(|_| depth(x, y) != 10_000).unwrap_or(255)
    };
    assert_eq!(ran.after::<u8>("labels"), (0..width * height).map(label).collect::<Vec<_>>());
}

#[test]
fn rays_hit_what_a_search_of_all_spheres_does() {
    let ran = run("rays", "width=32 levels=3");
    let nearest = |(i, tilt): (usize, &[f32; 2])| {
        let origin = [((i % 32) as f64 + 0.5) / 32.0, ((i / 32) as f64 + 0.5) / 32.0, -0.1];
        let direction = [tilt[0], tilt[1], 1.0].map(f64::from);
        let dot = |a: [f64; 3], b: [f64; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        let distance = |ball: &[f32; 4]| {
            let from = [0, 1, 2].map(|axis| origin[axis] - f64::from(ball[axis]));
            let (a, b, c) =
                (dot(direction, direction), dot(from, direction), dot(from, from) - f64::from(ball[3]).powi(2));
            (-b - (b * b - a * c).sqrt()) / a
        };
        let hits = ran.after::<[f32; 4]>("balls").iter().map(distance).zip(0..).filter(|(distance, _)| *distance > 0.0);
        hits.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(-1, |(_, ball)| ball)
    };
    let expected: Vec<i32> = ran.before("tilts").iter().enumerate().map(nearest).collect();
    assert_eq!(ran.after::<i32>("hits"), expected);
    assert!(expected.iter().filter(|&&hit| hit >= 0).count() > 200);
}
