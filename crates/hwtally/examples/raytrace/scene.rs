//! Spheres of glass, mirror and paint on a chequered floor, and the light that they send.

use crate::geometry::{Material, NEAREST, Ray, Sphere, Tree, Vector};

const BOUNCES: u32 = 7;
const GLASS_INDEX: f64 = 1.5;
const WHITE: Vector = Vector([1.0; 3]);

pub struct Scene {
    spheres: Tree,
    sun: Vector,
}

impl Scene {
    pub fn new() -> Self {
        let on_floor =
            |x, z, radius, material| Sphere { centre: Vector([x, radius, z]), radius, material };
        let mut spheres = vec![
            on_floor(0.0, -0.6, 1.0, Material::Glass),
            on_floor(-2.3, 1.0, 1.2, Material::Mirror(Vector([0.9, 0.9, 0.95]))),
            on_floor(2.3, 1.0, 1.2, Material::Mirror(Vector([0.95, 0.75, 0.4]))),
        ];
        // Small spheres stand like the seeds of a sunflower, clear of the large ones.
        for seed in 4..150 {
            let (angle, distance) = (2.399_963 * f64::from(seed), 0.55 * f64::from(seed).sqrt());
            let paint = Vector([0.0, 2.1, 4.2].map(|phase| 0.45 + 0.4 * (angle + phase).cos()));
            let material = if seed % 5 == 0 { Material::Glass } else { Material::Matte(paint) };
            let small =
                on_floor(distance * angle.cos(), 1.5 + distance * angle.sin(), 0.22, material);
            let is_clear = |large: &Sphere| {
                let gap = large.centre - small.centre;
                gap.dot(gap).sqrt() > large.radius + small.radius
            };
            if spheres[..3].iter().all(is_clear) {
                spheres.push(small);
            }
        }
        Self { spheres: Tree::new(&mut spheres), sun: Vector([-0.5, 0.8, -0.4]).unit() }
    }

    /// The mean of four rays.
    pub fn pixel(&self, x: usize, y: usize, width: usize, height: usize) -> [u8; 3] {
        let mut sum = Vector([0.0; 3]);
        for (right, down) in [(0.25, 0.25), (0.75, 0.25), (0.25, 0.75), (0.75, 0.75)] {
            let across = (x as f64 + right - width as f64 / 2.0) / height as f64;
            let up = 0.5 - (y as f64 + down) / height as f64;
            let towards = Vector([across, up - 0.22, 1.55]).unit();
            sum = sum + self.light(Ray { from: Vector([0.0, 2.2, -8.0]), towards }, BOUNCES);
        }
        sum.0.map(|light| ((light / 4.0).sqrt() * 255.0) as u8)
    }

    fn light(&self, ray: Ray, bounces: u32) -> Vector {
        let to_floor = Some(-ray.from.0[1] / ray.towards.0[1]).filter(|&along| along > NEAREST);
        let hit = self.spheres.hit(ray, to_floor.unwrap_or(f64::MAX));
        let Some(distance) = hit.map(|(distance, _)| distance).or(to_floor) else {
            return sky(ray.towards.0[1]);
        };
        let at = ray.from + ray.towards * distance;
        let Some((_, sphere)) = hit else {
            let is_dark = (at.0[0].floor() + at.0[2].floor()).rem_euclid(2.0) < 1.0;
            let floor = WHITE * if is_dark { 0.25 } else { 0.75 };
            let haze = 1.0 - (-(distance / 30.0).powi(2)).exp();
            return floor * (self.sunlight(at, Vector([0.0, 1.0, 0.0])) * (1.0 - haze))
                + sky(0.0) * haze;
        };
        let normal = (at - sphere.centre).unit();
        let onwards = |towards| self.light(Ray { from: at, towards }, bounces - 1);
        let reflected = ray.towards - normal * (2.0 * ray.towards.dot(normal));
        match sphere.material {
            Material::Matte(paint) => paint * self.sunlight(at, normal),
            _ if bounces == 0 => WHITE * 0.3,
            Material::Mirror(tint) => onwards(reflected).with(tint, |light, tint| light * tint),
            Material::Glass => match refract(ray.towards, normal) {
                Some((through, share)) => {
                    onwards(through) * share + onwards(reflected) * (1.0 - share)
                }
                None => onwards(reflected),
            },
        }
    }

    fn sunlight(&self, at: Vector, normal: Vector) -> f64 {
        let direct = match self.spheres.hit(Ray { from: at, towards: self.sun }, f64::MAX) {
            None => 1.0,
            Some((_, Sphere { material: Material::Glass, .. })) => 0.6,
            Some(_) => 0.0,
        };
        0.2 + 0.9 * direct * normal.dot(self.sun).max(0.0)
    }
}

fn sky(up: f64) -> Vector {
    let blue = (up * 2.5).clamp(0.0, 1.0);
    Vector([0.8, 0.87, 0.95]) * (1.0 - blue) + Vector([0.15, 0.35, 0.85]) * blue
}

/// The way on through glass and the share of light that takes it, unless all is reflected.
fn refract(towards: Vector, normal: Vector) -> Option<(Vector, f64)> {
    let is_entering = towards.dot(normal) < 0.0;
    let (normal, ratio) =
        if is_entering { (normal, 1.0 / GLASS_INDEX) } else { (normal * -1.0, GLASS_INDEX) };
    let cos_in = -towards.dot(normal);
    let cos_out = Some(1.0 - ratio * ratio * (1.0 - cos_in * cos_in)).filter(|&c| c > 0.0)?.sqrt();
    // Schlick's approximation of Fresnel's equations.
    let reflected = 0.04 + 0.96 * (1.0 - cos_in.min(cos_out)).powi(5);
    Some(((towards * ratio + normal * (ratio * cos_in - cos_out)).unit(), 1.0 - reflected))
}
