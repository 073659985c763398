//! Data for the script: JSON, gzipped, in Base64. A compiler's profile shrinks to a fifth so.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

/// The text of a `data-packed` attribute, which `unpack` in `script/dom.js` reads.
pub fn pack(data: &impl Serialize) -> String {
    pack_json(&serde_json::to_string(data).expect("our keys are all strings"))
}

pub fn pack_json(json: &str) -> String {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    let bytes = gzip.write_all(json.as_bytes()).and_then(|()| gzip.finish());
    BASE64_STANDARD.encode(bytes.expect("writing to memory"))
}
