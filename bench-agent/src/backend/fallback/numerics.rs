//! The kernels with known answers, for one core.

use std::f32::consts::TAU;

use bytemuck::{cast, cast_slice, pod_read_unaligned};

use crate::backend::{FRAME, PATH_INPUTS, PATH_OUTPUTS, RING_CELLS, RING_TIME};

const PANELS: u32 = 64;
const COURANT: f32 = 0.8;
const MOST_STEPS: usize = 1000;

type Point = [f64; 2];

pub fn path_integral(paths: &[u32], integrals: &mut [u32], count: usize) {
    let paths = paths.chunks(2 * PATH_INPUTS).take(count);
    for (path, integrals) in paths.zip(integrals.chunks_mut(2 * PATH_OUTPUTS)) {
        let [start, waypoint, end]: [Point; 3] = pod_read_unaligned(cast_slice(path));
        let split = simpson(expanded, start, waypoint) + simpson(expanded, waypoint, end);
        integrals.copy_from_slice(cast_slice(&[simpson(expanded, start, end), simpson(factored, start, end), split]));
    }
}

/// The gradient of x³y − xy³ + x²y².
fn expanded([x, y]: Point) -> Point {
    [3.0 * x * x * y - y * y * y + 2.0 * x * y * y, x * x * x - 3.0 * x * y * y + 2.0 * x * x * y]
}

fn factored([x, y]: Point) -> Point {
    [y * (3.0 * x - y) * (x + y), x * (x + 3.0 * y) * (x - y)]
}

fn simpson(field: impl Fn(Point) -> Point, from: Point, to: Point) -> f64 {
    let [dx, dy] = [to[0] - from[0], to[1] - from[1]];
    let term = |node: u32| {
        let share = f64::from(node) / f64::from(PANELS);
        let [along_x, along_y] = field([from[0] + share * dx, from[1] + share * dy]);
        let weight = if node == 0 || node == PANELS { 1 } else { 2 + 2 * (node % 2) };
        f64::from(weight) * (along_x * dx + along_y * dy)
    };
    (0..=PANELS).map(term).sum::<f64>() / f64::from(3 * PANELS)
}

pub fn advect(rings: &[u32], advanced: &mut [u32], count: usize) {
    for (ring, advanced) in rings.chunks(RING_CELLS).take(count).zip(advanced.chunks_mut(RING_CELLS + 1)) {
        let mut cells: [f32; RING_CELLS] = pod_read_unaligned(cast_slice(ring));
        let mut time = 0.0;
        for _ in 0..MOST_STEPS {
            if time >= RING_TIME {
                break;
            }
            let step = (COURANT / cells.into_iter().fold(0.0, f32::max)).min(RING_TIME - time);
            let flux = cells.map(|density| 0.5 * density * density);
            for (cell, density) in cells.iter_mut().enumerate() {
                *density -= step * (flux[cell] - flux[(cell + RING_CELLS - 1) % RING_CELLS]);
            }
            time += step;
        }
        advanced[..RING_CELLS].copy_from_slice(cast_slice(&cells));
        advanced[RING_CELLS] = cast(time);
    }
}

pub fn fourier(frames: &[u32], power: &mut [u32]) {
    let turns: [(f32, f32); FRAME] = std::array::from_fn(|step| (TAU * step as f32 / FRAME as f32).sin_cos());
    for (index, power) in power.iter_mut().enumerate() {
        let mut real = 0.0;
        let mut imaginary = 0.0;
        for (at, sample) in frames[index / FRAME * FRAME..][..FRAME].iter().enumerate() {
            let windowed = f32::from_bits(*sample) * (0.5 - 0.5 * turns[at].1);
            let (sine, cosine) = turns[at * (index % FRAME) % FRAME];
            real += windowed * cosine;
            imaginary -= windowed * sine;
        }
        *power = cast::<f32, u32>(real * real + imaginary * imaginary);
    }
}
