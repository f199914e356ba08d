//! The sizes past which a Bundle is refused.

/// Of a Bundle's files, and of its rendered output.
pub const BUNDLE_BYTES: usize = 64 << 20;
pub const BUNDLE_OBJECTS: usize = 20_000;
/// Of maps and lists within one object.
pub const NESTING: usize = 256;
pub const RENDER_TIME: std::time::Duration = std::time::Duration::from_secs(120);
