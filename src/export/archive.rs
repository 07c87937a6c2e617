//! An export and its manifest in one ZIP file, as a browser saves one file at a time.

use std::io::Write;

use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{Error, Result, manifest::SignedManifest};

pub(crate) const MEDIA_TYPE: &str = "application/zip";

/// Writes an archive of the file `name`, which `fill` writes, and the manifest that it returns.
pub(crate) fn write(
    out: impl Write + Send,
    name: &str,
    fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<SignedManifest>,
) -> Result<()> {
    let mut archive = ZipWriter::new_stream(out);
    let options = SimpleFileOptions::default().unix_permissions(0o600);
    // Its size is not known beforehand.
    archive.start_file(name, options.large_file(true)).map_err(Error::unavailable_from)?;
    let manifest = fill(&mut archive)?;
    archive.start_file(format!("{name}.manifest"), options).map_err(Error::unavailable_from)?;
    archive.write_all(manifest.to_string().as_bytes())?;
    archive.finish().map_err(Error::unavailable_from)?;
    Ok(())
}
