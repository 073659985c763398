//! Vectors, spheres, and a tree of bounding boxes over them.

use std::ops::{Add, Mul, Sub};

#[derive(Clone, Copy)]
pub struct Vector(pub [f64; 3]);

impl Vector {
    pub fn with(self, other: Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self(std::array::from_fn(|axis| join(self.0[axis], other.0[axis])))
    }

    pub fn dot(self, other: Self) -> f64 {
        self.with(other, Mul::mul).0.iter().sum()
    }

    pub fn unit(self) -> Self {
        self * self.dot(self).sqrt().recip()
    }
}

impl Add for Vector {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.with(other, Add::add)
    }
}

impl Sub for Vector {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.with(other, Sub::sub)
    }
}

impl Mul<f64> for Vector {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self(self.0.map(|part| part * factor))
    }
}

#[derive(Clone, Copy)]
pub struct Ray {
    pub from: Vector,
    /// Of length 1.
    pub towards: Vector,
}

/// A ray that leaves a surface must not meet it again at once.
pub const NEAREST: f64 = 1e-6;

#[derive(Clone, Copy)]
pub enum Material {
    Matte(Vector),
    Mirror(Vector),
    Glass,
}

#[derive(Clone, Copy)]
pub struct Sphere {
    pub centre: Vector,
    pub radius: f64,
    pub material: Material,
}

impl Sphere {
    fn distance(&self, ray: Ray) -> Option<f64> {
        let offset = self.centre - ray.from;
        let middle = offset.dot(ray.towards);
        let half_chord = (middle * middle - offset.dot(offset) + self.radius * self.radius).sqrt();
        [middle - half_chord, middle + half_chord].into_iter().find(|&along| along > NEAREST)
    }
}

pub enum Tree {
    Leaf(Sphere),
    Box { low: Vector, high: Vector, halves: Box<[Tree; 2]> },
}

impl Tree {
    /// Halves the spheres along the longest side of their box, again and again.
    pub fn new(spheres: &mut [Sphere]) -> Self {
        if let [sphere] = spheres {
            return Self::Leaf(*sphere);
        }
        let (mut low, mut high) = (Vector([f64::MAX; 3]), Vector([f64::MIN; 3]));
        for Sphere { centre, radius, .. } in &*spheres {
            low = low.with(*centre, |low, centre| low.min(centre - radius));
            high = high.with(*centre, |high, centre| high.max(centre + radius));
        }
        let sides = (high - low).0;
        let axis = (0..3).max_by(|&a, &b| sides[a].total_cmp(&sides[b])).unwrap_or(0);
        spheres.sort_by(|a, b| a.centre.0[axis].total_cmp(&b.centre.0[axis]));
        let (near, far) = spheres.split_at_mut(spheres.len() / 2);
        Self::Box { low, high, halves: Box::new([Self::new(near), Self::new(far)]) }
    }

    /// The first sphere that `ray` meets within `reach`, and how far along.
    pub fn hit(&self, ray: Ray, reach: f64) -> Option<(f64, &Sphere)> {
        match self {
            Self::Leaf(sphere) => Some((sphere.distance(ray).filter(|&d| d < reach)?, sphere)),
            Self::Box { low, high, halves } => {
                let [a, b] =
                    [low, high].map(|&side| (side - ray.from).with(ray.towards, |d, t| d / t));
                let enters = a.with(b, f64::min).0.into_iter().fold(0.0, f64::max);
                let leaves = a.with(b, f64::max).0.into_iter().fold(reach, f64::min);
                if enters > leaves {
                    return None;
                }
                let first = halves[0].hit(ray, reach);
                halves[1].hit(ray, first.map_or(reach, |(distance, _)| distance)).or(first)
            }
        }
    }
}
