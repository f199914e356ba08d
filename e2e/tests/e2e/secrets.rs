//! Values that come from a Secret are hidden by where they came from.
