//! Renders a scene, and maps the instructions that each pixel took.
//!
//!     cargo run --release --example raytrace -- DIR

mod geometry;
mod scene;

use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;

use hwtally::HeatMap;
use scene::Scene;

const WIDTH: usize = 480;
const HEIGHT: usize = 320;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).unwrap_or(".".into()));
    fs::create_dir_all(&folder)
        .map_err(|why| format!("cannot make {}: {why}", folder.display()))?;

    let scene = Scene::new();
    let map = HeatMap::new(WIDTH, HEIGHT, ["instructions", "branches"])?;
    let mut image = vec![[0; 3]; WIDTH * HEIGHT];
    let rows = Mutex::new(image.chunks_mut(WIDTH).enumerate());
    let next_row = || rows.lock().expect("no thread panics").next();
    let render = || -> Result<(), hwtally::Error> {
        while let Some((y, row)) = next_row() {
            for (x, pixel) in row.iter_mut().enumerate() {
                *pixel = map.measure((x, y), || scene.pixel(x, y, WIDTH, HEIGHT))?;
            }
        }
        Ok(())
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(render)).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("no thread panics"))
    })?;

    save_image(&folder.join("scene.png"), image.as_flattened())?;
    map.picture().log_scale().save(folder.join("instructions.png"))?;
    map.save(folder.join("instructions.json"))?;
    for layer in map.layers() {
        let total = layer.total();
        match total.reason() {
            None => println!(
                "{}: {}, {}, {}",
                total.name(),
                total.count().unwrap_or_default(),
                total.status(),
                total.source()
            ),
            Some(reason) => println!("{}: {reason}", total.name()),
        }
    }
    println!("wrote scene.png, instructions.png and instructions.json in {}", folder.display());
    Ok(())
}

fn save_image(path: &Path, rgb: &[u8]) -> Result<(), Box<dyn Error>> {
    let mut encoder = png::Encoder::new(File::create(path)?, WIDTH as u32, HEIGHT as u32);
    encoder.set_color(png::ColorType::Rgb);
    Ok(encoder.write_header()?.write_image_data(rgb)?)
}
