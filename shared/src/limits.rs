//! The sizes past which a Bundle is refused.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

/// Of a Bundle's files, and of its rendered output.
pub const BUNDLE_BYTES: usize = 64 << 20;
pub const BUNDLE_OBJECTS: usize = 20_000;
/// Of keys, scalars, maps and lists in what one component reads. Ordinary manifests reach the size limit first, but as a
/// tree, tiny values take up to a hundred times their text.
pub const VALUES: usize = 5_000_000;
/// Of maps and lists within one object.
pub const NESTING: usize = 256;
pub const RENDER_TIME: Duration = Duration::from_secs(120);

static RENDER_MILLISECONDS: AtomicU64 = AtomicU64::new(RENDER_TIME.as_millis() as u64);

/// For each render or fetch that this program starts from now on.
pub fn set_render_time(limit: Duration) {
    RENDER_MILLISECONDS.store(limit.as_millis() as u64, Ordering::Relaxed);
}

pub fn render_time() -> Duration {
    Duration::from_millis(RENDER_MILLISECONDS.load(Ordering::Relaxed))
}
