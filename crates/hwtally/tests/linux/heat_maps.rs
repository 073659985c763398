//! Heat maps, against work whose counts are known.

use std::path::PathBuf;
use std::{fs, thread};

use hwtally::workload;
use hwtally::{ErrorKind, HeatMap, Status, Tile};
use serde_json::{Value, json};

use super::support::{allocations, in_child};

crate::tests! {
    each_cell_gets_its_own_faults_from_many_threads,
    each_cell_gets_its_own_instructions needs instructions,
    a_tile_is_shared_among_its_cells_and_the_total_stays_whole,
    a_ratio_is_of_summed_inputs,
    a_tile_inside_another_and_a_panic_leave_the_map_usable,
    a_cell_allocates_nothing,
    a_forked_child_counts_its_own_work,
    impossible_maps_and_tiles_are_refused,
    the_numbers_are_saved_with_missing_cells_as_null,
    a_picture_tells_missing_from_zero_and_more_from_less,
    a_name_stays_text,
    a_failed_save_loses_nothing,
}

struct Folder(PathBuf);

impl Folder {
    fn new() -> Self {
        let path = std::env::temp_dir().join(format!("hwtally-maps-{}", std::process::id()));
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    fn saved(&self, map: &HeatMap, name: &str) -> String {
        map.save(self.0.join(name)).unwrap();
        fs::read_to_string(self.0.join(name)).unwrap()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.0).unwrap();
    }
}

/// Adds exactly `pages` faults to a tile.
fn fault(map: &HeatMap, tile: impl Into<Tile>, pages: usize) {
    // The first call on a thread also faults its code and stack in.
    let spare = HeatMap::new(1, 1, ["page-faults"]).unwrap();
    let once =
        |map: &HeatMap, tile: Tile| map.measure(tile, || workload::touch_pages(pages)).unwrap();
    once(&spare, (0, 0).into());
    once(map, tile.into());
}

fn each_cell_gets_its_own_faults_from_many_threads() {
    let map = HeatMap::new(3, 4, ["page-faults"]).unwrap();
    thread::scope(|scope| {
        for y in 0..4 {
            let map = &map;
            scope.spawn(move || (0..3).for_each(|x| fault(map, (x, y), 10 * y + x + 1)));
        }
    });
    let layer = &map.layers()[0];
    for (x, y) in Tile::new(0, 0, 3, 4).cells() {
        assert_eq!(layer.get(x, y), Some((10 * y + x + 1) as f64), "at {x}, {y}");
    }
    assert_eq!((layer.total().count(), layer.total().status()), (Some(204), Status::Exact));
}

fn each_cell_gets_its_own_instructions() {
    let map = HeatMap::new(4, 1, ["instructions:u"]).unwrap();
    for x in 0..4 {
        map.measure((x, 0), || workload::spin(100_000 * (x + 1))).unwrap();
    }
    let layer = &map.layers()[0];
    // The first cell also pays for what happens once.
    for x in 1..3 {
        let step = layer.get(x + 1, 0).unwrap() - layer.get(x, 0).unwrap();
        let slack = if layer.total().source() == hwtally::Source::Emulated { 0.0 } else { 2000.0 };
        assert!((step - 200_000.0).abs() <= slack, "{layer:?}");
    }
}

fn a_tile_is_shared_among_its_cells_and_the_total_stays_whole() {
    let map = HeatMap::new(7, 5, ["page-faults"]).unwrap();
    let tiles: Vec<_> = map.tiles(3).collect();
    assert_eq!((tiles.len(), tiles[5]), (6, Tile::new(6, 3, 1, 2)));
    tiles.into_iter().for_each(|tile| fault(&map, tile, 10));
    let layer = &map.layers()[0];
    assert_eq!((layer.get(2, 2), layer.get(6, 4)), (Some(10.0 / 9.0), Some(5.0)));
    assert_eq!(layer.total().count(), Some(60));
}

fn a_ratio_is_of_summed_inputs() {
    let events = ["page-faults", "wall-time", r#"cost = "wall-time" / "page-faults""#];
    let map = HeatMap::new(3, 1, events).unwrap();
    for (x, pages) in [(0, 1), (0, 300), (1, 20), (2, 0)] {
        fault(&map, (x, 0), pages);
    }
    let [faults, time, cost] = &map.layers()[..] else { panic!() };
    assert_eq!(cost.get(0, 0), Some(time.get(0, 0).unwrap() / 301.0));
    assert_eq!((faults.get(2, 0), cost.get(2, 0)), (Some(0.0), None));
    assert_eq!(cost.total().as_f64(), Some(time.total().as_f64().unwrap() / 321.0));
}

fn a_tile_inside_another_and_a_panic_leave_the_map_usable() {
    let map = HeatMap::new(3, 1, ["instructions", "page-faults"]).unwrap();
    let inner = || map.measure((1, 0), || workload::touch_pages(500)).unwrap();
    map.measure((0, 0), inner).unwrap();
    let panics = || map.measure((0, 0), || std::panic::resume_unwind(Box::new(())));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panics)).is_err());
    map.measure((2, 0), || ()).unwrap();
    let faults = map.layers().remove(1);
    let [outer, inner, after] = faults.cells() else { panic!() };
    assert!(outer >= inner && *inner >= 500.0 && *after < 500.0, "{faults:?}");
}

fn a_cell_allocates_nothing() {
    let map = HeatMap::new(100, 1, ["page-faults", "wall-time"]).unwrap();
    assert_eq!(allocations(|| (0..100).for_each(|x| map.measure((x, 0), || ()).unwrap())), 0);
}

fn a_forked_child_counts_its_own_work() {
    let map = HeatMap::new(1, 1, ["page-faults"]).unwrap();
    in_child(|| {
        map.measure((0, 0), || workload::touch_pages(300)).unwrap();
        assert!(map.layers()[0].total().count() >= Some(300));
    });
    assert_eq!(map.layers()[0].total().status(), Status::Missing);
}

fn impossible_maps_and_tiles_are_refused() {
    for (width, height, words) in [(0, 5, "empty"), (1 << 24, 1 << 24, "MB"), (usize::MAX, 2, "MB")]
    {
        let error = HeatMap::new(width, height, ["wall-time"]).unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidMap && error.to_string().contains(words),
            "{error}"
        );
    }
    let map = HeatMap::new(4, 3, ["wall-time"]).unwrap();
    for tile in [
        (4, 0).into(),
        Tile::new(3, 0, 2, 1),
        Tile::new(1, usize::MAX, 1, 2),
        Tile::new(0, 0, 0, 1),
    ] {
        let error = map.measure(tile, || panic!("it ran")).unwrap_err();
        assert!(error.to_string().contains("4 x 3 cells"), "{error}");
    }
    let refused =
        [map.picture().layer("nope"), map.picture().clip(60.0, 40.0), map.picture().over(&[0; 13])];
    assert!(refused.iter().all(|picture| picture.to_png().is_err()));
    assert!(map.save("cost.bmp").unwrap_err().to_string().contains(".png"));
}

fn the_numbers_are_saved_with_missing_cells_as_null() {
    let (folder, map) =
        (Folder::new(), HeatMap::new(3, 1, ["page-faults", "wall-time:k"]).unwrap());
    fault(&map, (0, 0), 12);
    fault(&map, (1, 0), 0);
    let saved: Value = serde_json::from_str(&folder.saved(&map, "map.json")).unwrap();
    assert_eq!([&saved["format"], &saved["width"], &saved["height"]], [1, 3, 1]);
    let [faults, never] = &saved["layers"].as_array().unwrap()[..] else { panic!() };
    assert_eq!((&faults["status"], &faults["values"]), (&json!("exact"), &json!([12, 0, null])));
    assert_eq!(
        (&never["status"], &never["values"]),
        (&json!("missing"), &json!([null, null, null]))
    );
    assert!(never["reason"].as_str().unwrap().contains("privilege level"));
    let csv = "x,y,page-faults,page-faults status,wall-time:k,wall-time:k status
0,0,12,exact,,missing\n1,0,0,exact,,missing\n2,0,,missing,,missing\n";
    assert_eq!(folder.saved(&map, "map.CSV"), csv);
}

/// The colour in the middle of each of four cells in a row.
fn colours(file: &[u8]) -> [[u8; 3]; 4] {
    let mut reader = png::Decoder::new(std::io::Cursor::new(file)).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut pixels).unwrap().width as usize;
    [1, 3, 5, 7].map(|eighths| pixels.as_chunks().0[100 * width + eighths * width / 8])
}

fn a_picture_tells_missing_from_zero_and_more_from_less() {
    let map = HeatMap::new(4, 1, ["page-faults"]).unwrap();
    [0, 10, 100].into_iter().enumerate().for_each(|(x, pages)| fault(&map, (x, 0), pages));
    let light = |colour: [u8; 3]| colour.map(u32::from).iter().sum::<u32>();
    let [zero, few, many, missing] = colours(&map.picture().to_png().unwrap());
    assert!(light(zero) < light(few) && light(few) < light(many));
    assert!(missing == [missing[0]; 3] && light(missing) > light(zero) + 300);

    let [_, few_in_log, ..] = colours(&map.picture().log_scale().to_png().unwrap());
    assert_eq!(few_in_log, zero);
    let [over_white, _, over_black, _] =
        colours(&map.picture().over(&[255, 0, 0, 0]).to_png().unwrap());
    assert!(light(over_white) > light(zero) && light(over_black) < light(many));
    let svg = map.picture().to_svg().unwrap();
    assert!(
        [">100</text>", "exact, kernel", "missing: not measured"]
            .iter()
            .all(|text| svg.contains(text)),
        "{svg}"
    );
}

fn a_name_stays_text() {
    let folder = Folder::new();
    let map = HeatMap::new(1, 1, ["software/config=2,name='=1+1,\"<script>'/"]).unwrap();
    map.measure((0, 0), || ()).unwrap();
    assert!(folder.saved(&map, "map.csv").starts_with("x,y,\"'=1+1,\"\"<script>\","));
    let svg = folder.saved(&map, "map.svg");
    assert!(svg.contains("=1+1,&#34;&#60;script&#62;") && !svg.contains("<script"), "{svg}");
}

fn a_failed_save_loses_nothing() {
    let (folder, map) = (Folder::new(), HeatMap::new(1, 1, ["wall-time"]).unwrap());
    let error = map.save(folder.0.join("absent/map.png")).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains("no such file"), "{error}");

    let before = folder.saved(&map, "map.json");
    in_child(|| {
        let limit = libc::rlimit { rlim_cur: 20, rlim_max: 20 };
        // SAFETY: the limit is read during the call only.
        unsafe {
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
            libc::setrlimit(libc::RLIMIT_FSIZE, &limit);
        }
        assert!(map.save(folder.0.join("map.json")).is_err());
    });
    assert_eq!(fs::read_to_string(folder.0.join("map.json")).unwrap(), before);
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 1);
}
