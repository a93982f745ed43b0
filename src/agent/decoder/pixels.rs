//! Decodes an image file into pixels.

use std::io::Cursor;

use anyhow::{Context, anyhow, ensure};
use image::{
    DynamicImage, ImageDecoder, ImageError, ImageReader, RgbaImage, metadata::Orientation,
};

const MAX_MEGAPIXELS: u64 = 120;

const MAX_HEIC_THREADS: usize = 4;

const ADVICE: &str = "ask for it as a JPEG or PNG";

/// HEIC and AVIF are both kinds of HEIF.
const HEIF_BRANDS: [&[u8]; 8] = [
    b"heic", b"heix", b"hevc", b"hevx", b"mif1", b"msf1", b"avif", b"avis",
];

pub fn is_heif(start: &[u8]) -> bool {
    let brand = start.get(4..12).and_then(|name| name.strip_prefix(b"ftyp"));
    brand.is_some_and(|brand| HEIF_BRANDS.contains(&brand))
}

/// The pixels, and how they have to be turned. Of several frames or pages, it takes the first.
pub fn decode(bytes: &[u8]) -> anyhow::Result<(DynamicImage, Orientation)> {
    if is_heif(bytes) {
        return Ok((decode_heic(bytes)?, Orientation::NoTransforms));
    }
    let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?;
    let mut decoder = reader.into_decoder().map_err(explain)?;
    let (width, height) = decoder.dimensions();
    ensure!(
        u64::from(width) * u64::from(height) <= MAX_MEGAPIXELS * 1_000_000,
        "the image has {width}x{height} pixels, and the limit is {MAX_MEGAPIXELS} million"
    );
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let image = DynamicImage::from_decoder(decoder).map_err(explain)?;
    Ok((image, orientation))
}

fn explain(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::Unsupported(_) | ImageError::Limits(_) => anyhow!("{error}; {ADVICE}"),
        _ => anyhow!("the image is damaged ({})", error.to_string().trim()),
    }
}

/// The decoder turns the image itself.
fn decode_heic(bytes: &[u8]) -> anyhow::Result<DynamicImage> {
    let options = heifer::Options {
        max_threads: MAX_HEIC_THREADS,
        max_pixels: MAX_MEGAPIXELS * 1_000_000,
    };
    let decoded = heifer::decode_rgba8(bytes, &options).map_err(|error| {
        anyhow!("this HEIC or AVIF image cannot be decoded ({error}); {ADVICE}")
    })?;
    let image = RgbaImage::from_raw(decoded.width, decoded.height, decoded.data);
    let image = DynamicImage::from(image.context("the image is damaged")?);
    if decoded.has_alpha {
        return Ok(image);
    }
    Ok(image.into_rgb8().into())
}
